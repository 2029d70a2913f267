/* Names for the values that are stored. One that the script has no name for is called after the result of its
 * line and its own operation: "attention_total", or in the gradient "d_attention_product". */
#include "ir/graph/scans.h"
#include "passes/lower/lower.h"

static bool same_line(const mf_origin *a, const mf_origin *b)
{
    return a->file == b->file && a->line == b->line;
}

/* The last named node of each stretch of nodes that one line made, latest first. */
static mf_node_list find_results(const mf_graph *graph)
{
    mf_node_list results = {0};
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const mf_node *node = graph->nodes.items[id];
        const bool seen =
            results.count > 0 && same_line(&results.items[results.count - 1]->origin, &node->origin);
        if (node->name && !node->origin.backward && !node->with.declared && !seen)
            MF_PUSH(graph->pool, results, node);
    }
    return results;
}

/* Marks what is neither behind an output nor a gradient. A loss that is written on the optimizer's line must
 * not be called after one of these. */
static bool *find_optimizer(const mf_graph *graph)
{
    bool *marks = MF_NEW(graph->pool, bool, graph->nodes.count);
    MF_EACH (mf_named, output, graph->outputs)
        marks[output->node->id] = true;
    mf_mark_sources(graph, marks, NULL);
    MF_EACH (mf_node *, node, graph->nodes)
        marks[(*node)->id] = !marks[(*node)->id] && !(*node)->origin.backward;
    return marks;
}

static const char *name_of(mf_pool *pool, const mf_node *node, mf_node_list results, const bool *in_optimizer)
{
    if (node->with.declared || node->name)
        return node->with.declared ? node->with.declared->name : node->name;
    if (node->op == &mf_to_bfloat16_op)
        return mf_format(pool, "%s_rounded", name_of(pool, node->args[0], results, in_optimizer));
    const mf_node *result = NULL; /* a line in a function or a loop has several: take the next */
    MF_EACH (const mf_node *, named, results)
        if (same_line(&(*named)->origin, &node->origin) &&
            (in_optimizer[node->id] || !in_optimizer[(*named)->id]) && (!result || (*named)->id > node->id))
            result = *named;
    return mf_format(pool, "%s%s%s%s", node->origin.backward ? "d_" : "", result ? result->name : "",
                     result ? "_" : "", node->op->noun ? node->op->noun : node->op->name);
}

const char **mf_name_stored_nodes(const mf_compilation *compilation)
{
    const mf_graph *graph = compilation->graph;
    const mf_node_list results = find_results(graph);
    const bool *in_optimizer = find_optimizer(graph);
    const char **names = MF_NEW(graph->pool, const char *, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++)
        if (compilation->decisions[id].placement != MF_INLINED)
            names[id] = name_of(graph->pool, graph->nodes.items[id], results, in_optimizer);
    return names;
}
