/* Takes an input's share of a product out of a scan. In W [x; h] only the part with h must wait for the last
 * step. Other work is outside already, since it is on no cycle; this pass notes it for `explain`. */
#include "passes/graph/rewrite/rules.h"

static void note(mf_compilation *compilation, const mf_node *node)
{
    MF_PUSH(compilation->pool, compilation->plan->rewrites,
            (mf_fired_rewrite){.name = "hoist a product out of a scan", .origin = node->origin});
}

static void note_hoisted_products(mf_compilation *compilation, const mf_scans *scans)
{
    const mf_graph *graph = compilation->graph;
    MF_EACH (mf_back_edge, back_edge, graph->back_edges)
        for (int id = back_edge->previous->id; id < back_edge->next->id; id++)
            if (mf_is_product(graph->nodes.items[id]) && !scans->scan[id])
                note(compilation, graph->nodes.items[id]);
}

/* The operand of a product in a scan that joins some of the scan's values to others, or -1. */
static int mixed_operand(const mf_scans *scans, const mf_node *node)
{
    const mf_node *scan = scans->scan[node->id];
    for (int k = 0; scan && mf_is_product(node) && node->arg_count == 2 && k < 2; k++) {
        if (scans->scan[node->args[1 - k]->id] == scan ||
            !mf_splits_over_parts(mf_operand(node, k), mf_operand(node, 1 - k), node->with.labels->result))
            continue;
        for (int part = 0; part < node->args[k]->arg_count; part++)
            if (scans->scan[node->args[k]->args[part]->id] != scan)
                return k;
    }
    return -1;
}

static mf_node *sum_over_parts(mf_graph *graph, const mf_node *node, int which)
{
    const mf_labelled x = mf_operand(node, which);
    mf_node *sum = NULL;
    for (int part = 0; part < x.node->arg_count; part++) {
        const mf_labelled operands[] = {{x.node->args[part], x.letters},
                                        mf_slice_for_part(graph, x, mf_operand(node, 1 - which), part)};
        mf_node *term = mf_contract(graph, operands, 2, node->with.labels->result);
        sum = part == 0 ? term : MF_APPLY(graph, "add", sum, term);
    }
    return sum;
}

bool mf_hoist(mf_compilation *compilation)
{
    if (compilation->graph->back_edges.count == 0)
        return true;
    const mf_scans scans = mf_find_scans(compilation->graph);
    note_hoisted_products(compilation, &scans);
    mf_rebuild rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    MF_EACH (mf_node *, old, rebuild.old->nodes) {
        const mf_node *copy = mf_copy_node(&rebuild, *old);
        const int which = mixed_operand(&scans, *old);
        if (copy && which >= 0) {
            mf_replace_node(&rebuild, *old, sum_over_parts(rebuild.graph, copy, which));
            note(compilation, *old);
        }
        if (!rebuild.copies[(*old)->id])
            return false;
    }
    compilation->graph = mf_finish_rebuild(&rebuild);
    return true;
}
