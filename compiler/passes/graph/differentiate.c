/* Reverse-mode differentiation. Replaces each gradient_of with nodes that compute it, which joins the
 * script's update to the rest, and then drops stop_gradient.
 *
 * A scan's gradient is a scan the other way: what reaches `previous` at one step is carried to the other end
 * of its back edge at the step before. */
#include "passes/graph/rebuild.h"

/* Which old nodes must wait for a gradient. */
static bool *find_waiting(const mf_graph *graph)
{
    bool *waits = MF_NEW(graph->pool, bool, graph->nodes.count);
    MF_EACH (mf_node *, node, graph->nodes)
        waits[(*node)->id] = (*node)->op == &mf_gradient_of_op;
    mf_mark_dependents(graph, waits, NULL);
    return waits;
}

static bool passes_gradients(const mf_node *node)
{
    return node->dtype == MF_FLOAT && (node->op->gradient || mf_is_recurrent(node));
}

/* Which new nodes carry a gradient back to a parameter whose gradient is wanted. */
static bool *find_active(const mf_rebuild *rebuild)
{
    bool *active = MF_NEW(rebuild->graph->pool, bool, rebuild->graph->nodes.count);
    MF_EACH (mf_node *, old, rebuild->old->nodes)
        if ((*old)->op == &mf_gradient_of_op)
            active[rebuild->copies[(*old)->args[0]->id]->id] = true;
    mf_mark_dependents(rebuild->graph, active, passes_gradients);
    return active;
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

static bool pass_back(mf_graph *graph, mf_node *node, const bool *active, mf_node **gradients)
{
    graph->origin = node->origin;
    graph->origin.backward = true;
    name_gradient(graph, gradients[node->id], node);
    for (int k = 0; k < node->arg_count; k++) {
        if (!active[node->args[k]->id])
            continue;
        mf_node *part = node->op->gradient(graph, node, gradients[node->id], k);
        if (!add_gradient(graph, &gradients[node->args[k]->id], part))
            return false;
    }
    return true;
}

/* A *carry* is the `previous` node that brings a gradient from the next step. Until that gradient has been
 * made, its back edge points at the forward `previous` node that the gradient will be of. */
typedef MF_LIST(mf_back_edge) back_edge_list;

static bool start_carries(mf_graph *graph, const mf_node *loss, const bool *active, mf_node **gradients,
                          back_edge_list *carries)
{
    bool *matters = MF_NEW(graph->pool, bool, graph->nodes.count);
    matters[loss->id] = true;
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

/* The loss's gradient with respect to each node made so far; an entry is NULL where it is zero. */
static mf_node **run_backward(const mf_rebuild *rebuild)
{
    mf_graph *graph = rebuild->graph;
    const bool *active = find_active(rebuild);
    mf_node **gradients = MF_NEW(graph->pool, mf_node *, graph->nodes.count);
    const mf_node *loss = rebuild->old->loss ? rebuild->copies[rebuild->old->loss->id] : NULL;
    if (!loss || !active[loss->id])
        return gradients;
    const int last = graph->nodes.count - 1;
    back_edge_list carries = {0};
    if (!start_carries(graph, loss, active, gradients, &carries) ||
        !add_gradient(graph, &gradients[loss->id], mf_scalar(graph, 1)))
        return NULL;
    for (int id = last; id >= 0; id--)
        if (gradients[id] && !pass_back(graph, graph->nodes.items[id], active, gradients))
            return NULL;
    MF_EACH (mf_back_edge, carry, carries)
        if (!mf_tie(graph, carry->previous, gradients[carry->next->id]))
            return NULL;
    return gradients;
}

static void fill_in_gradient(const mf_compilation *compilation, mf_rebuild *rebuild, const mf_node *old,
                             mf_node *const *gradients)
{
    mf_graph *graph = rebuild->graph;
    const mf_node *parameter = rebuild->copies[old->args[0]->id];
    mf_node *gradient = gradients[parameter->id];
    rebuild->copies[old->id] = gradient ? gradient : mf_constant(graph, MF_FLOAT, parameter->shape, 0);
    if (gradient && compilation->purpose == MF_TRAIN)
        MF_PUSH(graph->pool, graph->watched, gradient);
}

static bool copy_around_backward(const mf_compilation *compilation, mf_rebuild *rebuild)
{
    const mf_graph *old = rebuild->old;
    const bool *waits = find_waiting(old);
    if (old->loss && waits[old->loss->id])
        return mf_fail_at(compilation->error, &old->loss->origin, "the loss depends on its own gradient");
    MF_EACH (mf_node *, node, old->nodes)
        if (!waits[(*node)->id] && !mf_copy_node(rebuild, *node))
            return false;
    mf_copy_back_edges(rebuild);
    mf_node **gradients = run_backward(rebuild);
    if (!gradients)
        return false;
    MF_EACH (mf_node *, each, old->nodes) {
        const mf_node *node = *each;
        if (node->op == &mf_gradient_of_op && !old->loss)
            return mf_fail_at(compilation->error, &node->origin, "only an update may use a gradient");
        if (node->op == &mf_gradient_of_op)
            fill_in_gradient(compilation, rebuild, node, gradients);
        else if (waits[node->id])
            mf_copy_node(rebuild, node);
        if (!rebuild->copies[node->id])
            return false;
    }
    return true;
}

static mf_node *drop_stop_gradient(mf_graph *graph, mf_node *node)
{
    (void)graph;
    return node->op == &mf_stop_gradient_op ? node->args[0] : NULL;
}

bool mf_differentiate(mf_compilation *compilation)
{
    mf_rebuild rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    if (!copy_around_backward(compilation, &rebuild))
        return false;
    compilation->graph = mf_finish_rebuild(&rebuild);
    return mf_apply_rules(compilation, &(mf_rule){NULL, drop_stop_gradient}, 1);
}
