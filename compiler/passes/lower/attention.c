/* The attention skeleton. Its weights are a batch of matrices, here called the square. The kernel's rows are
 * the square's axis that the results keep, and its keys are the one that they sum over. So in the gradient of
 * the keys and values, the queries play the part of keys. */
#include "ir/ops/contraction.h"
#include "passes/lower/lower.h"

/* The point of a tensor with these labels, given a point of the square. The tensor has one label that the
 * square lacks, and gets the variable MF_DEPTH_VARIABLE for it. */
static mf_point point_beside(mf_lowering *lowering, const mf_node *tensor, const char *letters,
                             const char *square, const mf_point *in_square)
{
    mf_point point = {0};
    for (int at = 0; at < tensor->shape.rank; at++) {
        const int found = mf_letter_at(square, letters[at]);
        point.at[at] =
            found >= 0 ? in_square->at[found] : mf_loop_variable(lowering->exprs, MF_DEPTH_VARIABLE);
    }
    return point;
}

static int64_t width_beside(const mf_node *tensor, const char *letters, const char *square)
{
    return tensor->shape.axes[mf_letter_at(letters, mf_letters_not_in(letters, square).text[0])];
}

static mf_matrix operand_matrix(mf_lowering *lowering, mf_labelled operand, const char *square,
                                const mf_point *in_square, int variable)
{
    const mf_point point = point_beside(lowering, operand.node, operand.letters.text, square, in_square);
    return mf_loaded_matrix(lowering->exprs, mf_read(lowering, operand.node, &point), variable,
                            MF_DEPTH_VARIABLE);
}

mf_expr *mf_lower_streamed_product(mf_lowering *lowering, const mf_node *node, const mf_point *point)
{
    mf_attention *attention = &lowering->kernel->attention;
    const char *square = node->with.labels->result;
    const int of_rows = mf_letter_at(node->with.labels->operands[0], square[lowering->row_axis]) < 0;
    const mf_labelled rows = mf_operand(node, of_rows);
    const mf_pairwise_product product = {
        operand_matrix(lowering, rows, square, point, MF_ROW_VARIABLE),
        operand_matrix(lowering, mf_operand(node, 1 - of_rows), square, point, MF_COLUMN_VARIABLE),
        width_beside(rows.node, rows.letters.text, square),
        mf_multiplied_expr(lowering->exprs, attention->products.count)};
    MF_PUSH(lowering->pool, attention->products, product);
    return product.sum;
}

static mf_matrix result_matrix(mf_lowering *lowering, mf_labelled result, const char *square,
                               const mf_point *in_square)
{
    const mf_point point = point_beside(lowering, result.node, result.letters.text, square, in_square);
    const mf_store store = mf_store_at(lowering, result.node, &point, NULL);
    return mf_matrix_at(lowering->exprs, store.argument, store.address, MF_ROW_VARIABLE, MF_DEPTH_VARIABLE);
}

static void add_mixture(mf_lowering *lowering, mf_expr *weight, const char *square, const mf_point *point,
                        mf_labelled values, mf_labelled result)
{
    const mf_mixture mixture = {weight, operand_matrix(lowering, values, square, point, MF_COLUMN_VARIABLE),
                                result_matrix(lowering, result, square, point),
                                width_beside(result.node, result.letters.text, square),
                                lowering->compilation->decisions[result.node->id].watched};
    MF_PUSH(lowering->pool, lowering->kernel->attention.mixtures, mixture);
}

static void lower_weighted_sum(mf_lowering *lowering, const mf_node *node, const mf_node *weights,
                               const mf_point *point)
{
    const int which = node->args[0] == weights ? 0 : 1;
    const mf_labelled result = {(mf_node *)node, mf_join_letters(node->with.labels->result, "")};
    add_mixture(lowering, mf_read(lowering, weights, point), node->with.labels->operands[which], point,
                mf_operand(node, 1 - which), result);
}

static void lower_softmax(mf_lowering *lowering, const mf_node *node, const mf_point *point)
{
    mf_attention *attention = &lowering->kernel->attention;
    char batch[] = "abcdefgh";
    batch[node->args[0]->shape.rank - 2] = '\0';
    const mf_letters square = mf_join_letters(batch, "qk");
    attention->score = mf_read(lowering, node->args[0], point);
    if (node->op == &mf_logsumexp_op) {
        attention->logsumexps = result_matrix(
            lowering, (mf_labelled){(mf_node *)node, mf_join_letters(batch, "q")}, square.text, point);
        return;
    }
    mf_expr *factor = node->arg_count > 2 ? mf_read(lowering, node->args[2], point) : NULL;
    add_mixture(lowering, factor, square.text, point,
                (mf_labelled){node->args[1], mf_join_letters(batch, "kv")},
                (mf_labelled){(mf_node *)node, mf_join_letters(batch, "qv")});
}

void mf_lower_attention(mf_lowering *lowering, const mf_group *group)
{
    const mf_decision *decisions = lowering->compilation->decisions;
    const mf_attention_part *part = &decisions[group->nests.items[0].items[0]->id].attention;
    const mf_space space = mf_space_of(&part->weights->shape);
    const int summed = 2 * space.rank - 3 - part->kept_axis;
    const mf_run batch = mf_run_of(0, space.rank - 2), rows = mf_run_of(part->kept_axis, part->kept_axis + 1),
                 keys = mf_run_of(summed, summed + 1);
    mf_kernel *kernel = lowering->kernel;
    mf_point point = {0};
    kernel->skeleton = MF_ATTENTION_KERNEL;
    kernel->outer = mf_make_loop(lowering, MF_OUTER_VARIABLE, &space, &batch, &point);
    kernel->attention.rows = mf_make_loop(lowering, MF_ROW_VARIABLE, &space, &rows, &point);
    kernel->attention.keys = mf_make_loop(lowering, MF_COLUMN_VARIABLE, &space, &keys, &point);
    lowering->row_axis = part->kept_axis;
    MF_EACH (const mf_node *, node, group->nests.items[0]) {
        if ((*node)->op->fusion == MF_ATTENTION)
            lower_softmax(lowering, *node, &point);
        else
            lower_weighted_sum(lowering, *node, decisions[(*node)->id].attention.weights, &point);
        mf_note_node(lowering, *node);
    }
    mf_bound_visible_keys(kernel);
}
