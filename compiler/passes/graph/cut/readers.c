/* Finds huge logits, and how they are read. */
#include <string.h>

#include "ir/ops/contraction.h"
#include "passes/graph/cut/cut.h"
#include "passes/live.h"

/* Both are round figures. */
enum {
    ROWS_PER_DEPTH = 4, /* with fewer, the pieces of the weight's gradient would take what the logits did */
    MOST_MAPS = 10,     /* after a product. They are followed by recursion, along every path */
};

int mf_weight_of(const mf_node *product)
{
    const mf_labels *labels = product->with.labels;
    const char *column = labels->result + mf_last_axis(product);
    for (int k = 0; k < 2; k++)
        if (strcmp(mf_letters_in(labels->result, labels->operands[k]).text, column) == 0 &&
            mf_letter_at(labels->operands[1 - k], *column) < 0 && !mf_has_count(&product->args[k]->shape))
            return k;
    return -1;
}

/* Below a round 128 MB, or eight times that on a GPU, the memory is not worth multiplying twice. */
static bool is_huge(const mf_compilation *compilation, const mf_node *node)
{
    return mf_typical_elements(&compilation->graph->counts, &node->shape) >=
               (compilation->target->device == MF_CPU ? 0x1p25 : 0x1p28) &&
           node->shape.rank >= 2 && node->shape.axes[mf_last_axis(node)] >= 2 * (int64_t)MF_NARROWEST_PIECE;
}

static bool is_tall_product(const mf_counts *counts, const mf_node *node)
{
    return mf_is_product(node) && node->arg_count == 2 && node->dtype == MF_FLOAT &&
           mf_weight_of(node) >= 0 &&
           mf_typical_elements(counts, &node->shape) >=
               ROWS_PER_DEPTH * mf_typical_elements(counts, &node->args[mf_weight_of(node)]->shape);
}

static bool is_pointwise(const mf_node *node)
{
    return node->op->fusion == MF_MAP || node->op == &mf_stop_gradient_op;
}

static void mark_products(const mf_graph *graph, mf_cut *cut, const mf_node *node, int maps)
{
    if (is_tall_product(&graph->counts, node)) {
        cut->is_late[node->id] = true;
        cut->kinds[node->id] = MF_LOGITS;
        cut->product = node;
    }
    for (int k = 0; is_pointwise(node) && maps < MOST_MAPS && k < node->arg_count; k++)
        mark_products(graph, cut, node->args[k], maps + 1);
}

static bool repeats_column(const mf_node *node)
{
    const mf_node *column = node->op == &mf_broadcast_op ? node->args[0] : NULL;
    return column && column->shape.rank > 0 && column->shape.axes[mf_last_axis(column)] == 1;
}

/* Anything else that joins the logits must take no memory, or cutting them would save none. */
static mf_logits_kind kind_of_map(const mf_cut *cut, const mf_node *map)
{
    mf_logits_kind kind = MF_NO_LOGITS;
    bool is_shifted = false;
    for (int k = 0; k < map->arg_count; k++) {
        const mf_node *arg = map->args[k];
        if (cut->kinds[arg->id])
            kind = cut->kinds[arg->id] > kind ? cut->kinds[arg->id] : kind;
        else if (cut->is_late[arg->id] && repeats_column(arg))
            is_shifted = true;
        else if (cut->is_late[arg->id] || (arg->op != &mf_broadcast_op && arg->op != &mf_constant_op))
            return MF_NO_LOGITS;
    }
    return kind && is_shifted ? MF_SHIFTED_LOGITS : kind;
}

static void follow_maps(const mf_graph *graph, const mf_cut *cut)
{
    int *maps = MF_NEW(graph->pool, int, graph->nodes.count);
    MF_EACH (mf_node *, each, graph->nodes) {
        const mf_node *node = *each;
        for (int k = 0; is_pointwise(node) && k < node->arg_count; k++)
            if (cut->kinds[node->args[k]->id] && maps[node->args[k]->id] >= maps[node->id])
                maps[node->id] = maps[node->args[k]->id] + 1;
        if (is_pointwise(node) && maps[node->id] <= MOST_MAPS)
            cut->kinds[node->id] = kind_of_map(cut, node);
    }
}

static bool reduces_rows(const mf_node *node, const mf_op *op)
{
    return node->op == op && node->with.axes == 1U << mf_last_axis(node->args[0]) &&
           node->args[0]->dtype == MF_FLOAT;
}

static bool subtracts_column(const mf_node *node)
{
    return mf_is_map(node, "subtract") && repeats_column(node->args[1]);
}

const mf_node *mf_under_exponentials(const mf_node *node)
{
    const bool matches = reduces_rows(node, &mf_sum_op) && mf_is_map(node->args[0], "exp") &&
                         subtracts_column(node->args[0]->args[0]);
    return matches ? node->args[0]->args[0]->args[0] : NULL;
}

static bool is_logits_less_columns(const mf_cut *cut, const mf_node *node)
{
    while (cut->kinds[node->id] == MF_SHIFTED_LOGITS && subtracts_column(node))
        node = node->args[0];
    return cut->kinds[node->id] == MF_LOGITS;
}

static bool picks_from_rows(const mf_cut *cut, const mf_node *node)
{
    return node->op == &mf_gather_op && node->with.axis == mf_last_axis(node->args[0]) &&
           node->args[1]->shape.rank == node->with.axis && !cut->is_late[node->args[1]->id];
}

/* A maximum that has a gradient would share it out among equal pieces, where one winner should have it. */
mf_logits_reading mf_reading_of(const mf_cut *cut, const mf_node *node)
{
    const mf_node *x = node->arg_count > 0 ? node->args[0] : NULL, *z = mf_under_exponentials(node);
    if (!x || !cut->kinds[x->id])
        return (mf_logits_reading){0};
    if (z && cut->kinds[z->id] == MF_LOGITS)
        return (mf_logits_reading){MF_READS_EXPONENTIALS, z, x->args[0]->args[1]->args[0]};
    if (cut->kinds[x->id] == MF_LOGITS && reduces_rows(node, &mf_max_op) && x->op == &mf_stop_gradient_op)
        return (mf_logits_reading){MF_READS_MAX, x->args[0], NULL};
    if (cut->kinds[x->id] == MF_LOGITS && reduces_rows(node, &mf_argmax_op))
        return (mf_logits_reading){MF_READS_ARGMAX, x, NULL};
    if (reduces_rows(node, &mf_sum_op) && is_logits_less_columns(cut, x))
        return (mf_logits_reading){MF_READS_SUM, x, NULL};
    return picks_from_rows(cut, node) ? (mf_logits_reading){MF_READS_PICK, x, node->args[1]}
                                      : (mf_logits_reading){0};
}

/* The pieces are made once all that is not late has been, so no product may need another. */
static bool is_obstacle(const mf_cut *cut, const mf_node *node)
{
    const bool is_logits = cut->kinds[node->id] != MF_NO_LOGITS;
    for (int k = 0; k < node->arg_count; k++) {
        const int id = node->args[k]->id;
        if (is_logits ? mf_is_product(node) && cut->is_late[id]
                      : cut->kinds[id] && !mf_reading_of(cut, node).kind)
            return true;
    }
    return false;
}

static bool can_be_cut(const mf_graph *graph, const mf_cut *cut)
{
    const mf_scans scans = mf_find_scans(graph);
    const bool *live = mf_find_live(graph);
    bool can = true;
    MF_EACH (mf_node *, node, graph->nodes)
        if (live[(*node)->id])
            can &= !is_obstacle(cut, *node) && !(cut->is_late[(*node)->id] && scans.scan[(*node)->id]);
    MF_EACH (mf_named, output, graph->outputs)
        can &= !cut->kinds[output->node->id];
    MF_EACH (mf_update, update, graph->updates)
        can &= !cut->kinds[update->value->id];
    MF_EACH (mf_back_edge, back_edge, graph->back_edges)
        can &= !cut->is_late[back_edge->next->id];
    return can;
}

bool mf_find_cut(const mf_compilation *compilation, const mf_node *z, mf_cut *cut)
{
    const mf_graph *graph = compilation->graph;
    if (!is_huge(compilation, z))
        return false;
    *cut = (mf_cut){NULL, MF_NEW(graph->pool, mf_logits_kind, graph->nodes.count),
                    MF_NEW(graph->pool, bool, graph->nodes.count)};
    mark_products(graph, cut, z, 0);
    mf_mark_dependents(graph, cut->is_late, NULL);
    follow_maps(graph, cut);
    return cut->kinds[z->id] == MF_LOGITS && can_be_cut(graph, cut);
}
