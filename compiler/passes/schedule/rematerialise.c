/* Computes large values again for the backward pass, where maps lead to them from values that it keeps
 * anyway.
 *
 * Take y = gelu(x) W. The gradient of x reads x and erf(x / sqrt 2), and that of W reads gelu(x), so
 * placement stores all three from the forward pass until then. The last two are maps of the first. So the
 * gradients get their own copies of those maps, which start from a `recalled` x, and the originals die at
 * once.
 *
 * This follows placement, which says what is kept, and places the graph again. */
#include "passes/graph/rebuild.h"

/* All three are round figures. */
enum {
    MUCH_KEPT = 64 << 20, /* elements. With fewer in all, memory is not what limits a model */
    LARGE = 1 << 20,      /* elements of one value. A smaller one would save little */
    BEARABLE_COST = 80,   /* additions for each element: two transcendental functions and some arithmetic */
};

typedef struct {
    bool is_kept;    /* a gradient reads it, perhaps through inlined nodes */
    bool must_stay;  /* some gradient could not be given a copy of it */
    bool is_dropped; /* it is stored, but gradients compute it again */
    bool reads_kept; /* of an inlined or dropped value: a large kept one is among those that it starts from */
    bool reads_dropped;
    int cost;       /* of computing it from what stays kept; above BEARABLE_COST if that cannot be done */
    mf_node *again; /* the gradients' copy, once that is made */
} facts;

typedef struct {
    const mf_graph *graph;
    const mf_decision *decisions;
    facts *facts;
} planner;

static bool is_inlined(const planner *p, const mf_node *node)
{
    return p->decisions[node->id].placement == MF_INLINED;
}

static double elements_of(const planner *p, const mf_node *node)
{
    return mf_typical_elements(&p->graph->counts, &node->shape);
}

static bool is_large_temporary(const planner *p, const mf_node *node)
{
    return node->op->fusion != MF_SOURCE && !is_inlined(p, node) && elements_of(p, node) >= LARGE;
}

/* A scan's nodes must stay together, and attention's gradients share the forward pass's streamed nodes. */
static bool takes_no_copies(const planner *p, const mf_node *node)
{
    return p->decisions[node->id].scan || (p->decisions[node->id].streamed && !node->origin.backward);
}

/* Gives the elements that are kept in all. */
static double find_kept(const planner *p)
{
    double total = 0;
    for (int id = p->graph->nodes.count - 1; id >= 0; id--) {
        const mf_node *node = p->graph->nodes.items[id];
        const facts *own = &p->facts[id];
        const bool is_repeated = own->is_kept && (is_inlined(p, node) || p->decisions[id].streamed);
        for (int k = 0; (node->origin.backward || is_repeated) && k < node->arg_count; k++) {
            facts *arg = &p->facts[node->args[k]->id];
            arg->is_kept |= !node->args[k]->origin.backward;
            arg->must_stay |= takes_no_copies(p, node) || (is_repeated && own->must_stay);
        }
        total += own->is_kept && is_large_temporary(p, node) ? elements_of(p, node) : 0;
    }
    return total;
}

static bool is_computed_again(const planner *p, const mf_node *node)
{
    return is_inlined(p, node) || p->facts[node->id].is_dropped;
}

static int cost_to_read(const planner *p, const mf_node *node)
{
    const facts *own = &p->facts[node->id];
    if (is_computed_again(p, node))
        return own->cost;
    const bool is_at_hand =
        p->decisions[node->id].placement == MF_STORED && (own->is_kept || !is_large_temporary(p, node));
    return is_at_hand ? 1 : BEARABLE_COST + 1;
}

static void weigh(const planner *p, const mf_node *node)
{
    facts *own = &p->facts[node->id];
    const bool is_plain = mf_is_elementwise(node) && !node->op->is_pinned && !takes_no_copies(p, node);
    own->cost = is_plain ? node->op->cost : BEARABLE_COST + 1;
    for (int k = 0; k < node->arg_count; k++) {
        const mf_node *arg = node->args[k];
        const facts *theirs = &p->facts[arg->id];
        own->cost += own->cost <= BEARABLE_COST ? cost_to_read(p, arg) : 0;
        own->reads_kept |= is_computed_again(p, arg) ? theirs->reads_kept : is_large_temporary(p, arg);
        own->reads_dropped |= theirs->is_dropped || (is_inlined(p, arg) && theirs->reads_dropped);
    }
    own->is_dropped = own->is_kept && !own->must_stay && !p->decisions[node->id].is_result &&
                      is_large_temporary(p, node) && own->reads_kept && own->cost <= BEARABLE_COST;
}

/* The gradients' copy of a forward value. Placement bounds the chains that this recurses over. */
static mf_node *again(const planner *p, mf_rebuild *rebuild, const mf_node *old)
{
    facts *own = &p->facts[old->id];
    mf_node *first = rebuild->copies[old->id];
    if (!is_computed_again(p, old))
        return is_large_temporary(p, old) ? mf_recall(rebuild->graph, first) : first;
    if (own->again || !own->reads_kept)
        return own->again ? own->again : first;
    mf_node draft = *old;
    draft.args = MF_NEW(rebuild->old->node_pool, mf_node *, old->arg_count);
    for (int k = 0; k < old->arg_count; k++)
        draft.args[k] = again(p, rebuild, old->args[k]);
    rebuild->graph->origin = old->origin;
    rebuild->graph->origin.backward = true;
    return own->again = mf_make(rebuild->graph, draft);
}

static bool needs_copy(const planner *p, const mf_node *arg)
{
    const facts *own = &p->facts[arg->id];
    return !arg->origin.backward && !own->must_stay &&
           (own->is_dropped || (is_inlined(p, arg) && own->reads_dropped));
}

static mf_node *copy_gradient(const planner *p, mf_rebuild *rebuild, const mf_node *old)
{
    mf_node draft = *old;
    draft.args = MF_NEW(rebuild->old->node_pool, mf_node *, old->arg_count);
    for (int k = 0; k < old->arg_count; k++)
        draft.args[k] =
            needs_copy(p, old->args[k]) ? again(p, rebuild, old->args[k]) : rebuild->copies[old->args[k]->id];
    rebuild->graph->origin = old->origin;
    mf_replace_node(rebuild, old, mf_make(rebuild->graph, draft));
    return rebuild->copies[old->id];
}

/* On a GPU, maps take a far larger share of a step, so there the choice is left to mf.checkpoint. */
bool mf_rematerialise(mf_compilation *compilation)
{
    const mf_graph *graph = compilation->graph;
    const planner p = {graph, compilation->decisions, MF_NEW(compilation->pool, facts, graph->nodes.count)};
    if (!compilation->plan->fused || compilation->target->device != MF_CPU || find_kept(&p) < MUCH_KEPT)
        return true;
    mf_rebuild rebuild = mf_start_rebuild(graph, compilation->error);
    MF_EACH (mf_node *, old, graph->nodes) {
        weigh(&p, *old);
        if (!((*old)->origin.backward ? copy_gradient(&p, &rebuild, *old) : mf_copy_node(&rebuild, *old)))
            return false;
    }
    compilation->graph = mf_finish_rebuild(&rebuild);
    return mf_apply_rules(compilation, NULL, 0) && /* which drops what only gradients read */
           mf_place_values(compilation);
}
