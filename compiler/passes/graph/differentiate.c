/* Replaces each gradient_of with nodes that compute it, which joins the script's update to the rest, and then
 * drops the markers that are left. */
#include "ir/graph/reverse.h"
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

/* By the id of each new parameter: the loss's gradient with respect to it, or NULL if that is zero or
 * unwanted. */
static mf_node **run_backward(const mf_rebuild *rebuild)
{
    mf_graph *graph = rebuild->graph;
    MF_LIST(mf_node *) parameters = {0};
    MF_EACH (mf_node *, old, rebuild->old->nodes)
        if ((*old)->op == &mf_gradient_of_op)
            MF_PUSH(graph->pool, parameters, rebuild->copies[(*old)->args[0]->id]);
    mf_node **by_id = MF_NEW(graph->pool, mf_node *, graph->nodes.count);
    mf_node **gradients = MF_NEW(graph->pool, mf_node *, parameters.count);
    const mf_node *loss = rebuild->old->loss;
    if (loss &&
        !mf_add_gradients(
            graph, (mf_derivative){rebuild->copies[loss->id], parameters.items, .count = parameters.count},
            gradients))
        return NULL;
    for (int at = 0; at < parameters.count; at++)
        by_id[parameters.items[at]->id] = gradients[at];
    return by_id;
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

static mf_node *drop_marker(mf_graph *graph, mf_node *node)
{
    (void)graph;
    return node->op->fusion == MF_MARKER ? node->args[0] : NULL;
}

bool mf_differentiate(mf_compilation *compilation)
{
    mf_rebuild rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    if (!copy_around_backward(compilation, &rebuild))
        return false;
    compilation->graph = mf_finish_rebuild(&rebuild);
    return mf_apply_rules(compilation, &(mf_rule){NULL, drop_marker}, 1);
}
