#include "ir/graph/model_states.h"

#include "ir/ops/ops.h"

/* Goes from readers to arguments. Returns whether a scan's cycle led to a node that needs another sweep. */
static bool sweep(const mf_graph *graph, bool *is_read)
{
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const mf_node *node = graph->nodes.items[id];
        const int first = node->op == &mf_if_training_op ? 1 : 0;
        for (int at = first; is_read[id] && at < node->arg_count; at++)
            is_read[node->args[at]->id] = true;
    }
    bool found = false;
    MF_EACH (const mf_back_edge, back_edge, graph->back_edges)
        if (is_read[back_edge->previous->id] && !is_read[back_edge->next->id])
            found = is_read[back_edge->next->id] = true;
    return found;
}

void mf_mark_model_states(mf_graph *graph)
{
    bool *is_read = MF_NEW(graph->pool, bool, graph->nodes.count);
    MF_EACH (const mf_named, output, graph->outputs)
        is_read[output->node->id] = true;
    MF_EACH (const mf_metric, metric, graph->metrics)
        is_read[metric->node->id] = true;
    if (graph->loss)
        is_read[graph->loss->id] = true;
    while (sweep(graph, is_read))
        continue;
    MF_EACH (mf_node *, node, graph->declared)
        if (mf_declared_as(*node, MF_STATE)) /* the declaration is the graph's own copy */
            ((mf_buffer *)(*node)->with.declared)->is_in_model = is_read[(*node)->id];
}

const mf_buffer *mf_model_weight_of(const mf_node *node)
{
    return mf_is_declared(node) && mf_is_model_weight(node->with.declared) ? node->with.declared : NULL;
}
