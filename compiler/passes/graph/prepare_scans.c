/* Brings scans into the form that lowering takes. Afterwards each scan's nodes are together, after all that
 * they read, and a product among them is [step..., K] x [panels, K, panel width]. Its weights are put in that
 * order once, outside the scan, by ordinary nodes. */
#include <string.h>

#include "passes/graph/rewrite/rules.h"

static int64_t width_of(const mf_label_space *labels, const char *letters)
{
    const mf_shape shape = mf_label_shape(labels, letters);
    int64_t width = 1;
    for (int at = 0; at < shape.rank; at++)
        width *= mf_is_count(shape.axes[at]) ? 0 : shape.axes[at];
    return width; /* 0 if it has a count */
}

/* [depth, columns] as [panels, depth, panel width], with zeros after the last column. */
static mf_node *pack(mf_graph *graph, mf_node *matrix, int64_t depth, int64_t columns, int64_t panel_width)
{
    const int64_t panels = (columns + panel_width - 1) / panel_width;
    const int64_t spare = panels * panel_width - columns;
    mf_node *parts[] = {matrix, mf_constant(graph, MF_FLOAT, (mf_shape){2, {depth, spare}}, 0)};
    mf_node *padded = spare > 0 ? mf_concat(graph, parts, 2, 1) : matrix;
    return mf_transpose(graph, mf_reshape(graph, padded, (mf_shape){3, {depth, panels, panel_width}}),
                        (int[]){1, 0, 2});
}

/* The first `axes` axes of a node, and one more. */
static mf_shape with_width(const mf_node *node, int axes, int64_t width)
{
    mf_shape shape = node->shape;
    shape.rank = axes + 1;
    shape.axes[axes] = width;
    return shape;
}

/* `state` is the operand that the scan computes. NULL unless the other is a matrix that every step shares. */
static mf_node *multiply_by_panels(mf_graph *graph, const mf_node *node, int state, int axes,
                                   int64_t panel_width)
{
    const mf_labelled left = mf_operand(node, state);
    const mf_labelled right = mf_operand(node, 1 - state);
    const char *inner = left.letters.text + axes;
    const char *outer = node->with.labels->result + axes;
    const mf_letters in_order = mf_join_letters(inner, outer);
    const mf_label_space labels = mf_label_space_of(&graph->counts, node);
    const int64_t depth = width_of(&labels, inner);
    const int64_t columns = width_of(&labels, outer);
    if (mf_letters_in(inner, outer).text[0] || strlen(right.letters.text) != strlen(in_order.text) ||
        mf_letters_not_in(right.letters.text, in_order.text).text[0] || depth * columns == 0 ||
        axes + 2 > MF_MAX_RANK)
        return NULL;
    mf_node *matrix =
        mf_reshape(graph, mf_arrange(graph, right, in_order.text), (mf_shape){2, {depth, columns}});
    char step[] = "abcdefgh";
    step[axes] = '\0';
    const mf_labelled operands[] = {
        {mf_reshape(graph, left.node, with_width(node, axes, depth)), mf_join_letters(step, "k")},
        {pack(graph, matrix, depth, columns, panel_width), {"pkq"}}};
    mf_node *panels = mf_contract(graph, operands, 2, mf_join_letters(step, "pq").text);
    mf_node *row =
        panels ? mf_reshape(graph, panels, with_width(node, axes, panels->shape.axes[axes] * panel_width))
               : NULL;
    return mf_reshape(graph, mf_slice(graph, row, axes, 0, columns), node->shape);
}

mf_node *mf_make_step_product(const mf_target *target, mf_graph *graph, const mf_scans *scans,
                              const mf_node *old, const mf_node *copy)
{
    const mf_node *scan = scans->scan[old->id];
    const bool inside[] = {scans->scan[old->args[0]->id] == scan, scans->scan[old->args[1]->id] == scan};
    mf_node *product = inside[0] != inside[1] ? multiply_by_panels(graph, copy, inside[1], mf_step_axes(scan),
                                                                   mf_panel_width(target))
                                              : NULL;
    return product ? product : mf_multiply_and_sum(graph, copy);
}

/* A step starts by overwriting its `previous` nodes, so none of them may hold a value for the next. */
bool mf_separate_previous_nodes(mf_graph *graph)
{
    MF_EACH (mf_back_edge, back_edge, graph->back_edges) {
        graph->origin = back_edge->previous->origin;
        if (mf_is_recurrent(back_edge->next))
            back_edge->next = mf_make_unary(graph, mf_find_map("copy"), back_edge->next, (mf_attributes){0});
        if (!back_edge->next)
            return false;
    }
    return true;
}

bool mf_put_scans_together(mf_compilation *compilation)
{
    const mf_scans scans = mf_find_scans(compilation->graph);
    mf_rebuild rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    for (int at = 0; at < rebuild.old->nodes.count; at++)
        if (!mf_copy_node(&rebuild, scans.order[at]))
            return false;
    compilation->graph = mf_finish_rebuild(&rebuild);
    return true;
}
