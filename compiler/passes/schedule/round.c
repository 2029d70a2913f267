/* For a library that multiplies in bfloat16, and wants its operands stored so. Which products are its own
 * depends on placement, so this follows that, and places the graph again. */
#include "passes/graph/rebuild.h"
#include "passes/product_layout.h"

/* All views of a tensor share one rounded copy. */
static mf_node *rounded(mf_graph *graph, mf_node *operand)
{
    mf_node *copy =
        mf_map(graph, &mf_to_bfloat16_op, (mf_node *[MF_MAX_ARITY]){(mf_node *)mf_under_reshapes(operand)});
    return mf_reshape(graph, copy, operand->shape);
}

static mf_node *with_rounded_operands(mf_graph *graph, const mf_node *product, mf_node *const *copies)
{
    graph->origin = product->origin;
    mf_node *operands[2];
    for (int k = 0; k < MF_LENGTH(operands); k++)
        operands[k] = rounded(graph, copies[product->args[k]->id]);
    mf_node draft = *product;
    draft.args = operands;
    return mf_make(graph, draft);
}

static bool is_for_library(const mf_compilation *compilation, const mf_node *node)
{
    if (compilation->decisions[node->id].product != node)
        return false;
    const mf_product_layout layout = mf_product_layout_of(&compilation->graph->counts, node);
    return mf_goes_to_library(compilation->target, &layout);
}

/* Placing again must leave the library the same products, or it would take floats for bfloat16. */
static bool check_readers(const mf_compilation *compilation)
{
    MF_EACH (mf_node *, each, compilation->graph->nodes) {
        const mf_node *reader = *each;
        const bool wants_rounded = is_for_library(compilation, reader);
        for (int k = 0; !reader->op->moves_nothing && k < reader->arg_count; k++)
            if ((mf_under_reshapes(reader->args[k])->op == &mf_to_bfloat16_op) != wants_rounded)
                return mf_fail(compilation->error,
                               "internal error: a %s has an operand in the wrong precision",
                               reader->op->name);
    }
    return true;
}

bool mf_round_for_library(mf_compilation *compilation)
{
    if (compilation->target->precision != MF_BF16 || !compilation->target->library.has_bfloat16)
        return true;
    mf_rebuild rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    MF_EACH (mf_node *, old, rebuild.old->nodes) {
        if (is_for_library(compilation, *old))
            mf_replace_node(&rebuild, *old, with_rounded_operands(rebuild.graph, *old, rebuild.copies));
        else
            mf_copy_node(&rebuild, *old);
        if (!rebuild.copies[(*old)->id])
            return false;
    }
    compilation->graph = mf_finish_rebuild(&rebuild);
    return mf_apply_rules(compilation, NULL, 0) && /* which drops the old views */
           mf_place_values(compilation) && check_readers(compilation);
}
