/* Sorts the stored nodes into kernels, and each kernel's into nests.
 *
 * Nodes that share their leading axes can share a kernel, if each row of one needs only the same row of the
 * others: a thread then takes a row through all of them while it is in cache. A node joins the first kernel
 * that it can, from the one that makes its last operand on, so the kernels stay in a valid order. */
#include "passes/passes.h"

enum {
    FEWEST_ROWS = 4,   /* with fewer, threads would stand idle */
    LIGHT_ROW = 16384, /* elements, for which idle threads cost less than another kernel */
    SMALL_NODE = 1024, /* elements, which one thread gets through faster than threads could meet */
    SMALL_UPDATE = 512,
    MOST_NESTS = 32,
    MOST_IN_A_NEST = 8,
};

/* How a kernel reaches a stored node. */
typedef struct {
    const mf_node *node;
    int depth;       /* the leading axes that it shares with the reader */
    bool same_point; /* it is read through maps alone */
} reading;

typedef struct {
    mf_compilation *compilation;
    mf_decision *decisions;
    MF_LIST(reading) readings; /* of the current node */
    reading *visits;           /* by id: the worst way that the node `visits[id].node` has reached it */
} fuser;

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

static void find_readings(fuser *f, const mf_node *root, reading via)
{
    const mf_node *node = via.node;
    for (int k = 0; k < node->arg_count; k++) {
        const int shared = node->op->shared_axes ? node->op->shared_axes(node, k) : 0;
        reading next = {node->args[k], smaller(via.depth, shared),
                        via.same_point && node->op->fusion == MF_MAP};
        reading *visit = &f->visits[next.node->id];
        if (visit->node == root) {
            if (visit->depth <= next.depth && visit->same_point <= next.same_point)
                continue;
            next =
                (reading){next.node, smaller(visit->depth, next.depth), visit->same_point && next.same_point};
        }
        *visit = (reading){root, next.depth, next.same_point};
        const mf_placement placement = f->decisions[next.node->id].placement;
        if (placement == MF_INLINED || placement == MF_HAS_EPILOGUE)
            find_readings(f, root, next);
        else if (next.node->op->fusion != MF_SOURCE)
            MF_PUSH(f->compilation->pool, f->readings, next);
    }
}

static const mf_node *first_of(const mf_group *group)
{
    return group->nests.items[0].items[0];
}

/* The shape that a node's loops run over, more or less. */
static const mf_shape *space_of(const mf_node *node)
{
    const bool by_operand = node->op->fusion == MF_REDUCTION || node->op->fusion == MF_SCATTER;
    return by_operand ? &node->args[0]->shape : &node->shape;
}

static double work_of(const fuser *f, const mf_node *node)
{
    return mf_typical_elements(&f->compilation->graph->counts, space_of(node));
}

/* With two ragged axes in a row, the largest example may have a hundred times the typical one's work. */
static bool has_even_rows(const fuser *f, const mf_node *node, int depth)
{
    int ragged = 0;
    for (int at = depth; at < space_of(node)->rank; at++)
        ragged += mf_is_ragged(&f->compilation->graph->counts, space_of(node)->axes[at]);
    return ragged < 2;
}

static int own_depth(const mf_node *node)
{
    return mf_is_elementwise(node) ? node->shape.rank
           : node->op->shared_axes ? node->op->shared_axes(node, 0)
                                   : 0;
}

static bool loops_match(const mf_node *a, const mf_node *b)
{
    if (a->op->fusion == MF_REDUCTION && b->op->fusion == MF_REDUCTION)
        return a->with.axes == b->with.axes && mf_same_shape(&a->args[0]->shape, &b->args[0]->shape);
    return mf_is_elementwise(a) && mf_is_elementwise(b) && mf_same_shape(&a->shape, &b->shape);
}

/* The first nest that the current node can be computed in; one past the last if it needs its own. */
static int nest_for(const fuser *f, int index, const mf_node *node)
{
    const mf_group *group = &f->compilation->groups.items[index];
    int nest = 0;
    MF_EACH (reading, read, f->readings) {
        const mf_decision *made = &f->decisions[read->node->id];
        const int earliest = made->nest + !read->same_point;
        nest = made->group == index && earliest > nest ? earliest : nest;
    }
    while (nest < group->nests.count && (group->nests.items[nest].count >= MOST_IN_A_NEST ||
                                         !loops_match(group->nests.items[nest].items[0], node)))
        nest++;
    return nest;
}

static int depth_with(const fuser *f, int index, const mf_node *node)
{
    const mf_group *group = &f->compilation->groups.items[index];
    int depth = smaller(smaller(group->depth, own_depth(node)),
                        mf_common_axes(&first_of(group)->shape, &node->shape));
    MF_EACH (reading, read, f->readings)
        if (f->decisions[read->node->id].group == index)
            depth = smaller(depth, read->depth);
    return depth;
}

static bool has_rows_to_share(const fuser *f, const mf_node *node, int depth)
{
    mf_shape leading = node->shape;
    leading.rank = depth;
    const double rows = mf_typical_elements(&f->compilation->graph->counts, &leading);
    return rows >= FEWEST_ROWS && (rows >= mf_blocks_to_fill(f->compilation->target) ||
                                   (work_of(f, node) <= LIGHT_ROW * rows && has_even_rows(f, node, depth)));
}

static bool has_own_skeleton(const mf_decision *decision)
{
    return decision->product || decision->scan || decision->stream.weights;
}

/* Small nodes may gather in a kernel that one thread runs, but must not make one of a kernel that has rows.
 */
static bool can_join(const fuser *f, int index, const mf_node *node)
{
    const mf_group *group = &f->compilation->groups.items[index];
    if (has_own_skeleton(&f->decisions[first_of(group)->id]) || group->nests.count >= MOST_NESTS)
        return false;
    const int depth = depth_with(f, index, node);
    if ((group->nests.count == 1 && nest_for(f, index, node) == 0) ||
        (has_rows_to_share(f, node, depth) && has_rows_to_share(f, first_of(group), depth)))
        return true;
    const bool loses_rows = group->nests.count > 1 && has_rows_to_share(f, first_of(group), group->depth);
    return !loses_rows && work_of(f, node) <= SMALL_NODE && group->work <= SMALL_NODE * group->nests.count;
}

static int open_group(fuser *f, const mf_node *node)
{
    MF_PUSH(f->compilation->pool, f->compilation->groups, (mf_group){.depth = own_depth(node)});
    return f->compilation->groups.count - 1;
}

static void add_to(fuser *f, int index, int nest, const mf_node *node)
{
    mf_pool *pool = f->compilation->pool;
    mf_group *group = &f->compilation->groups.items[index];
    if (group->nests.count > 0)
        group->depth = depth_with(f, index, node);
    if (nest == group->nests.count)
        MF_PUSH(pool, group->nests, (mf_node_list){0});
    MF_PUSH(pool, group->nests.items[nest], node);
    group->work += work_of(f, node);
    f->decisions[node->id].group = index;
    f->decisions[node->id].nest = nest;
    MF_EACH (reading, read, f->readings) {
        mf_decision *made = &f->decisions[read->node->id];
        made->leaves_group |= made->group != index;
        made->leaves_nest |= made->group != index || made->nest != nest;
    }
}

static void make_current(fuser *f, const mf_node *node)
{
    f->readings.count = 0;
    find_readings(f, node, (reading){node, MF_MAX_RANK, true});
}

/* Two results that sum the same tiles along the same axis need those tiles only once. */
static bool shares_tiles(const fuser *f, int index, const mf_node *node)
{
    const mf_group *group = &f->compilation->groups.items[index];
    const mf_node *other = first_of(group);
    const mf_attention_part *theirs = &f->decisions[other->id].stream;
    const mf_attention_part *ours = &f->decisions[node->id].stream;
    if (!theirs->weights || group->nests.items[0].count > 1 || other->op->fusion != node->op->fusion)
        return false;
    if (node->op->fusion == MF_ATTENTION)
        return node->op != other->op && theirs->weights == ours->weights;
    return theirs->source == ours->source && theirs->kept_axis == ours->kept_axis;
}

static void add_node(fuser *f, const mf_node *node)
{
    const mf_compilation *compilation = f->compilation;
    const mf_decision *decision = &f->decisions[node->id];
    make_current(f, node);
    int index = -1; /* the kernel that makes its last operand */
    MF_EACH (reading, read, f->readings)
        index = f->decisions[read->node->id].group > index ? f->decisions[read->node->id].group : index;
    if (decision->scan) {
        index = decision->scan == node ? compilation->groups.count : f->decisions[decision->scan->id].group;
    } else if (decision->stream.weights) {
        for (index++; index < compilation->groups.count && !shares_tiles(f, index, node);)
            index++;
    } else {
        const bool alone = !compilation->plan->fused || decision->product;
        for (index += index < 0; index < compilation->groups.count && (alone || !can_join(f, index, node));)
            index++;
    }
    if (index == compilation->groups.count)
        open_group(f, node);
    add_to(f, index, decision->stream.weights ? 0 : nest_for(f, index, node), node);
}

/* A back edge is a reading too, by the next step. */
static void read_back_edges(fuser *f)
{
    MF_EACH (mf_back_edge, back_edge, f->compilation->graph->back_edges) {
        mf_decision *next = &f->decisions[back_edge->next->id];
        next->leaves_nest = true;
        next->leaves_group |= next->group != f->decisions[back_edge->previous->id].group;
    }
}

/* Each family is one nest. Families read nothing of each other's, so small ones share a kernel. */
static void add_updates(fuser *f)
{
    mf_compilation *compilation = f->compilation;
    const mf_node **eldest = MF_NEW(compilation->pool, const mf_node *, compilation->graph->nodes.count);
    int shared = -1;
    MF_EACH (mf_update, update, compilation->graph->updates) {
        const mf_node *node = update->value;
        const mf_node **relative = &eldest[f->decisions[node->id].family];
        make_current(f, node);
        if (*relative) {
            add_to(f, f->decisions[(*relative)->id].group, f->decisions[(*relative)->id].nest, node);
            continue;
        }
        *relative = node;
        const bool small = compilation->plan->fused &&
                           (mf_has_thread_blocks(compilation->target) || work_of(f, node) <= SMALL_UPDATE);
        if (small && (shared < 0 || compilation->groups.items[shared].nests.count >= MOST_NESTS))
            shared = open_group(f, node);
        const int index = small ? shared : open_group(f, node);
        add_to(f, index, compilation->groups.items[index].nests.count, node);
        compilation->groups.items[index].depth = 0; /* rows of unrelated weights gain nothing by meeting */
    }
}

bool mf_fuse(mf_compilation *compilation)
{
    const mf_graph *graph = compilation->graph;
    fuser f = {compilation, compilation->decisions,
               .visits = MF_NEW(compilation->pool, reading, graph->nodes.count)};
    MF_EACH (mf_node *, each, graph->nodes) {
        const mf_node *node = *each;
        const mf_placement placement = f.decisions[node->id].placement;
        if ((placement == MF_STORED || placement == MF_COMPACT) && node->op->fusion != MF_SOURCE &&
            !mf_is_update(node))
            add_node(&f, node);
    }
    read_back_edges(&f);
    compilation->plan->first_update = compilation->groups.count;
    add_updates(&f);
    return true;
}
