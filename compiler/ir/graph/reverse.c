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

typedef struct {
    mf_graph *graph;
    mf_derivative wanted;
    bool *active;        /* by id: whether it carries a gradient to a source */
    mf_node **gradients; /* by id */
} sweep;

static bool follows(const sweep *s, const mf_node *node, int which)
{
    const bool is_other_branch = node->op == &mf_if_training_op && which != s->wanted.is_inferring;
    return s->active[node->args[which]->id] && node->op->gradient && !is_other_branch;
}

/* The rule reads the values of `stand_in`, which is the node itself unless it has been computed again. */
static bool pass_back(const sweep *s, const mf_node *node, mf_node *stand_in)
{
    mf_graph *graph = s->graph;
    graph->origin = node->origin;
    graph->origin.backward = true;
    name_gradient(graph, s->gradients[node->id], node);
    for (int k = 0; k < node->arg_count; k++) {
        if (!follows(s, node, k))
            continue;
        mf_node *part = node->op->gradient(graph, stand_in, s->gradients[node->id], k);
        if (!add_gradient(graph, &s->gradients[node->args[k]->id], part))
            return false;
    }
    return true;
}

/* A *carry* is the `previous` node that brings a gradient from the next step. Until that gradient has been
 * made, its back edge points at the forward `previous` node that the gradient will be of. */
typedef MF_LIST(mf_back_edge) back_edge_list;

static bool start_carries(const sweep *s, back_edge_list *carries)
{
    mf_graph *graph = s->graph;
    bool *matters = MF_NEW(graph->pool, bool, graph->nodes.count);
    matters[s->wanted.result->id] = true;
    mf_mark_sources(graph, matters, passes_gradients);
    MF_EACH (mf_back_edge, back_edge, graph->back_edges) {
        mf_node *previous = back_edge->previous;
        if (!matters[previous->id] || !s->active[previous->id])
            continue;
        graph->origin = previous->origin;
        graph->origin.backward = true;
        mf_node *carry =
            mf_previous(graph, previous->shape, previous->with.axis, !mf_runs_backward(previous));
        if (!add_gradient(graph, &s->gradients[back_edge->next->id], carry))
            return false;
        MF_PUSH(graph->pool, *carries, (mf_back_edge){carry, previous});
    }
    return true;
}

/* No gradient comes to a state that only the other branch of an if_training reads. */
static bool tie_carries(const sweep *s, back_edge_list carries)
{
    MF_EACH (mf_back_edge, carry, carries) {
        mf_node *gradient = s->gradients[carry->next->id];
        if (!mf_tie(s->graph, carry->previous,
                    gradient ? gradient : mf_constant(s->graph, MF_FLOAT, carry->next->shape, 0)))
            return false;
    }
    return true;
}

static bool run_backward(const sweep *s)
{
    mf_graph *graph = s->graph;
    const int last = graph->nodes.count - 1;
    mf_recomputation again = mf_start_recomputation(graph);
    back_edge_list carries = {0};
    if (!start_carries(s, &carries) ||
        !add_gradient(graph, &s->gradients[s->wanted.result->id], mf_scalar(graph, 1)))
        return false;
    for (int id = last; id >= 0; id--) {
        mf_node *node = graph->nodes.items[id];
        if (s->gradients[id] &&
            !(mf_recompute_block(&again, node) && pass_back(s, node, mf_stand_in(&again, node))))
            return false;
    }
    return tie_carries(s, carries);
}

bool mf_add_gradients(mf_graph *graph, mf_derivative wanted, mf_node **gradients)
{
    const sweep s = {graph, wanted, MF_NEW(graph->pool, bool, graph->nodes.count),
                     MF_NEW(graph->pool, mf_node *, graph->nodes.count)};
    for (int at = 0; at < wanted.count; at++)
        s.active[wanted.sources[at]->id] = true;
    mf_mark_dependents(graph, s.active, passes_gradients);
    const mf_origin origin = graph->origin;
    const bool ok = !s.active[wanted.result->id] || run_backward(&s);
    graph->origin = origin;
    for (int at = 0; at < wanted.count; at++)
        gradients[at] = s.gradients[wanted.sources[at]->id];
    return ok;
}
