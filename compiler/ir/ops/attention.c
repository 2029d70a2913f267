/* attention: softmax(scores) x values. The arguments are scores [B..., Q, K], values [B..., K, E] and perhaps
 * factors like the scores, which scale the weights after the softmax, as dropout does.
 *
 * The scores are any node. It is placement that keeps them, and their gradient, out of memory: see
 * passes/schedule/attention.c. logsumexp is the logarithm of each softmax's denominator, which the gradient
 * needs; it has the same arguments, so that the two share a kernel. */
#include <float.h>
#include <math.h>

#include "ir/graph/walk.h"
#include "ir/ops/contraction.h"

enum { SCORES, VALUES, FACTORS };

static bool infer_attention(mf_graph *graph, mf_node *node)
{
    const mf_shape *scores = &node->args[SCORES]->shape;
    const mf_shape *values = &node->args[VALUES]->shape;
    const int last = scores->rank - 1;
    if (last < 1 || values->rank != scores->rank || mf_common_axes(scores, values) < last - 1 ||
        values->axes[last - 1] != scores->axes[last])
        return MF_REFUSE(graph, node,
                         "attention: the values must have the scores' leading axes, and a row for each key");
    if (last == 1 && (mf_has_ragged(&graph->counts, scores) || mf_has_ragged(&graph->counts, values)))
        return MF_REFUSE(graph, node,
                         "attention: a ragged axis needs its parent before the queries' and keys' axes");
    if (mf_is_count(values->axes[last]) || values->axes[last] > MF_MAX_ATTENTION_WIDTH)
        return MF_REFUSE(graph, node, "attention: the values' last axis must be a width of %d at most",
                         MF_MAX_ATTENTION_WIDTH);
    if (node->arg_count > FACTORS && !mf_same_shape(scores, &node->args[FACTORS]->shape))
        return MF_REFUSE(graph, node, "attention: the factors must have the scores' shape");
    node->dtype = MF_FLOAT;
    node->shape = *scores;
    node->shape.axes[last] = values->axes[last];
    node->shape.rank -= node->op == &mf_logsumexp_op;
    return true;
}

/* The batch's letters, and two more. */
static mf_letters with_batch(const mf_node *node, const char *last_two)
{
    char batch[] = "abcdefgh";
    batch[node->shape.rank - 2] = '\0';
    return mf_join_letters(batch, last_two);
}

static mf_node *multiply(mf_graph *graph, const mf_node *node, mf_node *left, mf_node *right,
                         const char *const letters[3])
{
    const mf_labelled operands[] = {{left, with_batch(node, letters[0])},
                                    {right, with_batch(node, letters[1])}};
    return mf_contract(graph, operands, 2, with_batch(node, letters[2]).text);
}

static mf_node *for_each_key(mf_graph *graph, const mf_node *node, mf_node *of_query)
{
    mf_shape column = node->args[SCORES]->shape;
    column.axes[column.rank - 1] = 1;
    return mf_reshape(graph, of_query, column);
}

static mf_node *weights_of(mf_graph *graph, const mf_node *node)
{
    mf_node *logsumexp =
        mf_make(graph, (mf_node){.op = &mf_logsumexp_op, .arg_count = node->arg_count, .args = node->args});
    return MF_APPLY(graph, "exp",
                    MF_APPLY(graph, "subtract", node->args[SCORES], for_each_key(graph, node, logsumexp)));
}

static mf_node *scaled(mf_graph *graph, const mf_node *node, mf_node *x)
{
    return node->arg_count > FACTORS ? MF_APPLY(graph, "multiply", x, node->args[FACTORS]) : x;
}

/* The weights are found again from the scores. A softmax's gradient needs each row's mean of the weights' own
 * gradient, which equals a short sum over the result. */
static mf_node *attention_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    mf_node *weights = weights_of(graph, node);
    if (which == VALUES)
        return multiply(graph, node, scaled(graph, node, weights), gradient,
                        (const char *[]){"qk", "qv", "kv"});
    mf_node *of_weights =
        multiply(graph, node, gradient, node->args[VALUES], (const char *[]){"qv", "kv", "qk"});
    if (which == FACTORS)
        return MF_APPLY(graph, "multiply", weights, of_weights);
    mf_node *mean = mf_sum(graph, MF_APPLY(graph, "multiply", gradient, node), 1U << (node->shape.rank - 1));
    return MF_APPLY(
        graph, "multiply", weights,
        MF_APPLY(graph, "subtract", scaled(graph, node, of_weights), for_each_key(graph, node, mean)));
}

/* Second derivatives of attention need it. */
static mf_node *logsumexp_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    return which == SCORES
               ? MF_APPLY(graph, "multiply", weights_of(graph, node), for_each_key(graph, node, gradient))
               : mf_constant(graph, MF_FLOAT, node->args[which]->shape, 0);
}

/* With no key above -inf it is the lowest float, so that every weight is 0. */
static double logsumexp_of(const double *scores, int64_t keys)
{
    double peak = -FLT_MAX;
    for (int64_t key = 0; key < keys; key++)
        peak = scores[key] > peak ? scores[key] : peak;
    double total = 0;
    for (int64_t key = 0; key < keys; key++)
        total += exp(scores[key] - peak);
    return peak + log(total == 0 ? 1 : total);
}

static void interpret_query(const mf_interpreter *interpreter, const mf_node *node, mf_coordinates query)
{
    const mf_node *scores = node->args[SCORES];
    const int last = scores->shape.rank - 1;
    const int64_t keys = mf_size_at(interpreter, scores->shape.axes[last], &query);
    const double *row = mf_value_at(interpreter, scores, &query);
    const double logsumexp = logsumexp_of(row, keys);
    double *out = mf_value_at(interpreter, node, &query);
    if (node->op == &mf_logsumexp_op) {
        *out = logsumexp;
        return;
    }
    const double *factors =
        node->arg_count > FACTORS ? mf_value_at(interpreter, node->args[FACTORS], &query) : NULL;
    for (int64_t key = 0; key < keys; key++) {
        const double weight = exp(row[key] - logsumexp) * (factors ? factors[key] : 1);
        query.at[last - 1] = key;
        const double *value = mf_value_at(interpreter, node->args[VALUES], &query);
        for (int64_t at = 0; at < node->shape.axes[last]; at++)
            out[at] += weight * value[at];
    }
}

static void interpret_attention(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    (void)out;
    mf_space queries = mf_space_of(&node->args[SCORES]->shape);
    queries.rank--;
    MF_WALK (walk, interpreter, queries)
        interpret_query(interpreter, node, walk.place);
}

const mf_op mf_attention_op = {.name = "attention",
                               .fusion = MF_ATTENTION,
                               .infer = infer_attention,
                               .gradient = attention_gradient,
                               .interpret = interpret_attention,
                               .noun = "attended"};

const mf_op mf_logsumexp_op = {.name = "logsumexp",
                               .fusion = MF_ATTENTION,
                               .infer = infer_attention,
                               .gradient = logsumexp_gradient,
                               .interpret = interpret_attention,
                               .noun = "logsumexp"};

mf_node *mf_attend(mf_graph *graph, mf_node *scores, mf_node *values, mf_node *factors)
{
    mf_node *args[] = {mf_as_float(graph, scores), mf_as_float(graph, values),
                       factors ? mf_as_float(graph, factors) : NULL};
    return mf_make(graph, (mf_node){.op = &mf_attention_op, .arg_count = factors ? 3 : 2, .args = args});
}
