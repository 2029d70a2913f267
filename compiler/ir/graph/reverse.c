/* A scan's gradient is a scan the other way: what reaches `previous` at one step is carried to the other end
 * of its back edge at the step before. */
#include "ir/graph/reverse.h"

#include "ir/graph/recompute.h"
#include "ir/graph/scans.h"
#include "ir/ops/ops.h"

static bool passes_gradients(const mf_node *node)
{
    return node->dtype == MF_FLOAT && (node->op->gradient || mf_is_recurrent(node));
}

static void name_gradient(mf_graph *graph, mf_node *gradient, const mf_node *of)
{
    if (of->name && !gradient->name && gradient->origin.backward && !gradient->op->is_anonymous)
        gradient->name = mf_format(graph->pool, "d_%s", of->name);
}

static bool add_gradient(mf_graph *graph, mf_node **sum, mf_node *part)
{
    *sum = *sum ? MF_APPLY(graph, "add", *sum, part) : part;
    return *sum != NULL;
}

/* The rule reads the values of `stand_in`, which is the node itself unless it has been computed again. */
static bool pass_back(mf_graph *graph, const mf_node *node, mf_node *stand_in, const bool *active,
                      mf_node **gradients)
{
    graph->origin = node->origin;
    graph->origin.backward = true;
    name_gradient(graph, gradients[node->id], node);
    for (int k = 0; k < node->arg_count; k++) {
        if (!active[node->args[k]->id] || !node->op->gradient)
            continue;
        mf_node *part = node->op->gradient(graph, stand_in, gradients[node->id], k);
        if (!add_gradient(graph, &gradients[node->args[k]->id], part))
            return false;
    }
    return true;
}

/* A *carry* is the `previous` node that brings a gradient from the next step. Until that gradient has been
 * made, its back edge points at the forward `previous` node that the gradient will be of. */
typedef MF_LIST(mf_back_edge) back_edge_list;

static bool start_carries(mf_graph *graph, const mf_node *result, const bool *active, mf_node **gradients,
                          back_edge_list *carries)
{
    bool *matters = MF_NEW(graph->pool, bool, graph->nodes.count);
    matters[result->id] = true;
    mf_mark_sources(graph, matters, passes_gradients);
    MF_EACH (mf_back_edge, back_edge, graph->back_edges) {
        mf_node *previous = back_edge->previous;
        if (!matters[previous->id] || !active[previous->id])
            continue;
        graph->origin = previous->origin;
        graph->origin.backward = true;
        mf_node *carry =
            mf_previous(graph, previous->shape, previous->with.axis, !mf_runs_backward(previous));
        if (!add_gradient(graph, &gradients[back_edge->next->id], carry))
            return false;
        MF_PUSH(graph->pool, *carries, (mf_back_edge){carry, previous});
    }
    return true;
}

static bool run_backward(mf_graph *graph, const mf_node *result, const bool *active, mf_node **gradients)
{
    const int last = graph->nodes.count - 1;
    mf_recomputation again = mf_start_recomputation(graph);
    back_edge_list carries = {0};
    if (!start_carries(graph, result, active, gradients, &carries) ||
        !add_gradient(graph, &gradients[result->id], mf_scalar(graph, 1)))
        return false;
    for (int id = last; id >= 0; id--) {
        mf_node *node = graph->nodes.items[id];
        if (gradients[id] && !(mf_recompute_block(&again, node) &&
                               pass_back(graph, node, mf_stand_in(&again, node), active, gradients)))
            return false;
    }
    MF_EACH (mf_back_edge, carry, carries)
        if (!mf_tie(graph, carry->previous, gradients[carry->next->id]))
            return false;
    return true;
}

bool mf_add_gradients(mf_graph *graph, const mf_node *result, mf_node *const *sources, int count,
                      mf_node **gradients)
{
    bool *active =
        MF_NEW(graph->pool, bool, graph->nodes.count); /* whether it carries a gradient to a source */
    for (int at = 0; at < count; at++)
        active[sources[at]->id] = true;
    mf_mark_dependents(graph, active, passes_gradients);
    mf_node **by_id = MF_NEW(graph->pool, mf_node *, graph->nodes.count);
    const mf_origin origin = graph->origin;
    const bool ok = !active[result->id] || run_backward(graph, result, active, by_id);
    graph->origin = origin;
    for (int at = 0; at < count; at++)
        gradients[at] = by_id[sources[at]->id];
    return ok;
}
