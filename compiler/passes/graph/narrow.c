/* Picks rows before computing them. Where all that reads a tensor is gathers of a few of its rows, and each
 * of its rows needs only the same row of its arguments, the gathers move up to those. So the last layer of an
 * encoder works only on the tokens that a classifier reads. */
#include <string.h>

#include "ir/ops/contraction.h"
#include "passes/costs.h"
#include "passes/graph/rebuild.h"

/* A *pick* is such a gather. Each gets its own copy of the narrowed nodes, so more of them mean more kernels.
 * Three are enough for a classifier that reads a first token and two entities. */
enum { MOST_PICKS = 3 };

/* The largest share of the rows that all picks together may take. It is a round figure, which leaves a margin
 * for the gathers and for products that have fewer rows. */
static const double worthwhile = 0.6;

typedef struct {
    bool whole; /* something needs all its rows */
    int count;
    const mf_node *picks[MOST_PICKS]; /* the gathers that want it, all along one axis */
    bool multiplies;                  /* a product would be saved, here or further up */
    mf_node *rows[MOST_PICKS];        /* what each pick takes of it, once that is made */
    mf_node_list narrowed;            /* of a pick: the nodes that it moves up through, in order */
} demand;

typedef struct {
    const mf_graph *graph;
    mf_scans scans;
    demand *demands; /* by id */
} narrower;

/* A pick takes a single row, or one axis of them. A gather in a scan is none, as it would draw the work into
 * the scan's steps. */
static bool is_pick(const narrower *n, const mf_node *node)
{
    return !n->scans.scan[node->id] && mf_picks_rows(node) &&
           node->args[1]->shape.rank <= node->with.axis + 1;
}

/* Its place among the demand's picks, or -1. */
static int place_of(const demand *wanted, const mf_node *pick)
{
    for (int at = 0; at < wanted->count; at++)
        if (wanted->picks[at] == pick)
            return at;
    return -1;
}

static void add_pick(demand *wanted, const mf_node *pick)
{
    if (place_of(wanted, pick) >= 0)
        return;
    if (wanted->count == MOST_PICKS || (wanted->count > 0 && wanted->picks[0]->with.axis != pick->with.axis))
        wanted->whole = true;
    else
        wanted->picks[wanted->count++] = pick;
}

/* Whether that argument has the node's rows. */
static bool shares_rows(const mf_node *node, int which, int axis)
{
    if (mf_is_product(node))
        return strncmp(node->with.labels->operands[which], node->with.labels->result, (size_t)axis + 1) == 0;
    return node->op->shared_axes && node->op->shared_axes(node, which) > axis;
}

/* Examples of different lengths cannot be gathered. */
static bool can_narrow_argument(const mf_counts *counts, const mf_node *node, int which, int axis)
{
    if (shares_rows(node, which, axis))
        return axis > 0 || !mf_has_ragged(counts, &node->args[which]->shape);
    return mf_is_product(node) &&
           mf_letter_at(node->with.labels->operands[which], node->with.labels->result[axis]) < 0;
}

static bool goes_row_by_row(const mf_counts *counts, const mf_node *node, int axis)
{
    const mf_fusion_class fusion = node->op->fusion;
    bool goes = fusion == MF_MAP || fusion == MF_VIEW || fusion == MF_JOIN || fusion == MF_REDUCTION ||
                fusion == MF_PRODUCT || fusion == MF_MARKER;
    for (int k = 0; goes && k < node->arg_count; k++)
        goes = can_narrow_argument(counts, node, k, axis);
    return goes;
}

static bool is_narrowed(const narrower *n, const mf_node *node)
{
    const demand *wanted = &n->demands[node->id];
    double share = 0;
    for (int at = 0; at < wanted->count; at++)
        share += mf_typical_elements(&n->graph->counts, &wanted->picks[at]->shape) /
                 mf_typical_elements(&n->graph->counts, &wanted->picks[at]->args[0]->shape);
    return !wanted->whole && wanted->count > 0 && share <= worthwhile &&
           goes_row_by_row(&n->graph->counts, node, wanted->picks[0]->with.axis);
}

static void pass_demand_up(narrower *n, const mf_node *node)
{
    const demand *own = &n->demands[node->id];
    const bool narrowed = is_narrowed(n, node);
    for (int k = 0; k < node->arg_count; k++) {
        demand *theirs = &n->demands[node->args[k]->id];
        if (is_pick(n, node) && k == 0)
            add_pick(theirs, node);
        else if (!narrowed || !shares_rows(node, k, own->picks[0]->with.axis))
            theirs->whole = true;
        else
            for (int at = 0; at < own->count; at++)
                add_pick(theirs, own->picks[at]);
    }
}

static void find_demands(narrower *n, const bool *live)
{
    const mf_graph *graph = n->graph;
    MF_EACH (mf_named, output, graph->outputs)
        n->demands[output->node->id].whole = true;
    MF_EACH (mf_update, update, graph->updates)
        n->demands[update->value->id].whole = true;
    MF_EACH (mf_back_edge, back_edge, graph->back_edges)
        n->demands[back_edge->next->id].whole = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--)
        if (live[id])
            pass_demand_up(n, graph->nodes.items[id]);
    MF_EACH (mf_node *, node, graph->nodes) {
        bool multiplies = mf_is_product(*node);
        for (int k = 0; k < (*node)->arg_count; k++)
            multiplies |= n->demands[(*node)->args[k]->id].multiplies;
        demand *own = &n->demands[(*node)->id];
        const bool narrowed = is_narrowed(n, *node);
        own->multiplies = multiplies && narrowed;
        for (int at = 0; narrowed && at < own->count; at++)
            MF_PUSH(graph->pool, n->demands[own->picks[at]->id].narrowed, *node);
    }
}

/* The rows of one pick. They keep their axis, even if there is only one. */
typedef struct {
    mf_rebuild *rebuild;
    int axis;
    mf_node *indices;
    const narrower *narrower;
    const mf_node *pick;
} picking;

/* Where the picked rows of an old node are kept. The pick must be among those that want it. */
static mf_node **rows_of(const picking *p, const mf_node *old)
{
    demand *wanted = &p->narrower->demands[old->id];
    return &wanted->rows[place_of(wanted, p->pick)];
}

static mf_shape picked_shape(const picking *p, mf_shape shape)
{
    shape.axes[p->axis] = p->indices->shape.axes[p->axis];
    return shape;
}

static bool has_equal_rows(const mf_node *node, int axis)
{
    if (node->op != &mf_broadcast_op)
        return node->op == &mf_constant_op;
    const int own = axis - (node->shape.rank - node->args[0]->shape.rank);
    return own < 0 || node->args[0]->shape.axes[own] == 1;
}

/* Some argument always keeps its gather, so that a bad index is still a fault. */
static mf_node *rows_of_argument(const picking *p, const mf_node *node, int which)
{
    const mf_node *arg = node->args[which];
    mf_graph *graph = p->rebuild->graph;
    mf_node *made = is_narrowed(p->narrower, arg) ? *rows_of(p, arg) : NULL;
    bool another_varies = false;
    for (int k = 0; k < node->arg_count; k++)
        another_varies |= shares_rows(node, k, p->axis) && !has_equal_rows(node->args[k], p->axis);
    if (!another_varies || !has_equal_rows(arg, p->axis))
        return made ? made : mf_gather(graph, p->rebuild->copies[arg->id], p->axis, p->indices);
    if (arg->op == &mf_constant_op)
        return mf_constant(graph, arg->dtype, picked_shape(p, arg->shape), arg->with.value);
    return mf_broadcast(graph, p->rebuild->copies[arg->args[0]->id], picked_shape(p, arg->shape));
}

static mf_node *compute_rows(const picking *p, const mf_node *node)
{
    mf_graph *graph = p->rebuild->graph;
    graph->origin = node->origin;
    mf_node draft = *node;
    draft.shape = picked_shape(p, node->shape);
    draft.args = MF_NEW(graph->pool, mf_node *, node->arg_count);
    for (int k = 0; k < node->arg_count; k++)
        draft.args[k] = shares_rows(node, k, p->axis) ? rows_of_argument(p, node, k)
                                                      : p->rebuild->copies[node->args[k]->id];
    return mf_make(graph, draft);
}

static void pick_early(mf_compilation *compilation, const narrower *n, mf_rebuild *rebuild,
                       const mf_node *pick)
{
    mf_graph *graph = rebuild->graph;
    const int axis = pick->with.axis, first_new = graph->nodes.count;
    mf_shape shape = pick->args[1]->shape;
    if (shape.rank == axis)
        shape.axes[shape.rank++] = 1;
    const picking p = {rebuild, axis, mf_reshape(graph, rebuild->copies[pick->args[1]->id], shape), n, pick};
    double flops_before = 0;
    MF_EACH (const mf_node *, node, n->demands[pick->id].narrowed) {
        *rows_of(&p, *node) = compute_rows(&p, *node);
        flops_before += mf_flops_since(n->graph, *node, (*node)->id) / n->demands[(*node)->id].count;
    }
    mf_node *cheaper = mf_reshape(graph, *rows_of(&p, pick->args[0]), pick->shape);
    if (!cheaper) /* the picked rows make a shape that no tensor can have */
        return;
    mf_replace_node(rebuild, pick, cheaper);
    MF_PUSH(compilation->pool, compilation->plan->rewrites,
            (mf_fired_rewrite){"pick rows before computing them", pick->origin, flops_before,
                               mf_flops_since(graph, cheaper, first_new)});
}

bool mf_narrow_to_picked_rows(mf_compilation *compilation)
{
    mf_rebuild rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    narrower n = {rebuild.old, mf_find_scans(rebuild.old),
                  MF_NEW(compilation->pool, demand, rebuild.old->nodes.count)};
    find_demands(&n, rebuild.live);
    MF_EACH (mf_node *, old, rebuild.old->nodes) {
        if (!mf_copy_node(&rebuild, *old))
            return false;
        if (rebuild.live[(*old)->id] && is_pick(&n, *old) && n.demands[(*old)->args[0]->id].multiplies)
            pick_early(compilation, &n, &rebuild, *old);
    }
    compilation->graph = mf_finish_rebuild(&rebuild);
    return true;
}
