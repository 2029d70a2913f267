/* Reductions, with their table at the end. with.axes has a bit for each position that is reduced. */
#include <math.h>
#include <string.h>

#include "ir/graph/walk.h"
#include "ir/ops/integers.h"

static bool infer_reduction(mf_graph *graph, mf_node *node)
{
    const mf_shape *from = &node->args[0]->shape;
    const unsigned axes = node->with.axes;
    if (axes == 0 || axes >> from->rank != 0)
        return MF_REFUSE(graph, node, "%s: there is no such axis", node->op->name);
    if (node->op->takes_one_axis && __builtin_popcount(axes) > 1)
        return MF_REFUSE(graph, node, "%s: it takes one axis at a time", node->op->name);
    node->dtype = node->op->position_of ? MF_INT : node->args[0]->dtype;
    node->shape.rank = 0;
    for (int at = 0; at < from->rank; at++)
        if (!(axes >> at & 1))
            node->shape.axes[node->shape.rank++] = from->axes[at];
    if ((axes & 1) && mf_has_ragged(&graph->counts, &node->shape))
        return MF_REFUSE(graph, node, "%s: a ragged axis cannot remain without its parent; reduce it too",
                         node->op->name);
    return true;
}

static int first_reduced(const mf_node *node, int which)
{
    (void)which;
    return __builtin_ctz(node->with.axes);
}

/* A tensor of the result's shape, repeated along the reduced axes. */
static mf_node *spread(mf_graph *graph, const mf_node *node, mf_node *reduced)
{
    mf_shape kept = node->args[0]->shape;
    for (int at = 0; at < kept.rank; at++)
        if (node->with.axes >> at & 1)
            kept.axes[at] = 1;
    return mf_broadcast(graph, mf_reshape(graph, reduced, kept), node->args[0]->shape);
}

static mf_node *reduce(mf_graph *graph, const mf_op *op, mf_node *x, unsigned axes)
{
    return mf_make_unary(graph, op, x, (mf_attributes){.axes = axes});
}

/* Starts from the identity, and combines each term with the result so far. */
static void interpret_fold(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const mf_node *x = node->args[0];
    const mf_op *combine = mf_find_map(node->op->combines_by);
    for (int64_t at = mf_elements_of(interpreter, node) - 1; at >= 0; at--)
        out[at] = node->op->identity;
    MF_WALK (walk, interpreter, mf_space_of(&x->shape)) {
        mf_coordinates target = {0};
        for (int at = 0, kept = 0; at < x->shape.rank; at++)
            if (!(node->with.axes >> at & 1))
                target.at[kept++] = walk.place.at[at];
        double *result = mf_value_at(interpreter, node, &target);
        *result = combine->meaning((double[]){*result, interpreter->values[x->id][walk.count]});
        *result = node->dtype == MF_INT ? mf_wrapped(*result) : *result;
    }
}

/* sum */

static mf_node *sum_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    (void)which;
    return spread(graph, node, gradient);
}

static mf_bounds sum_bounds(const mf_node *node)
{
    return mf_bounds_of_total(node->args[0], node->with.axes);
}

mf_node *mf_partial_sum(mf_graph *graph, mf_node *x, unsigned axes)
{
    return axes == 0 ? x : reduce(graph, &mf_sum_op, x, axes);
}

mf_node *mf_sum(mf_graph *graph, mf_node *x, unsigned axes)
{
    mf_node *sum = mf_partial_sum(graph, x, axes);
    if (!sum || sum == x || sum->dtype == MF_FLOAT || !mf_is_unbounded(sum))
        return sum;
    return mf_checked_total(graph, sum, mf_partial_sum(graph, mf_as_float(graph, x), axes),
                            x->bounds.low < 0);
}

/* prod */

/* The product of the zeros among a term's others. It is written in terms of them, so that it has the right
 * slope in turn. */
static mf_node *product_of_other_zeros(mf_graph *graph, const mf_node *node, mf_node *is_zero)
{
    mf_node *one = mf_scalar(graph, 1), *zeros = mf_zero_unless(graph, is_zero, node->args[0]);
    mf_node *counts = mf_as_float(graph, is_zero);
    mf_node *others =
        MF_APPLY(graph, "subtract", spread(graph, node, mf_sum(graph, counts, node->with.axes)), counts);
    mf_node *the_other =
        MF_APPLY(graph, "subtract", spread(graph, node, mf_sum(graph, zeros, node->with.axes)), zeros);
    return MF_APPLY(graph, "where", MF_APPLY(graph, "less", others, one), one,
                    mf_zero_unless(graph, MF_APPLY(graph, "equal", others, one), the_other));
}

/* The product of the other terms. Among those that are not zero, it is the whole divided by this one. */
static mf_node *prod_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    mf_node *x = node->args[which], *is_zero = MF_APPLY(graph, "equal", x, mf_scalar(graph, 0));
    mf_node *factors = MF_APPLY(graph, "where", is_zero, mf_scalar(graph, 1), x);
    mf_node *whole = MF_APPLY(graph, "multiply", gradient, reduce(graph, node->op, factors, node->with.axes));
    return MF_APPLY(graph, "multiply", MF_APPLY(graph, "divide", spread(graph, node, whole), factors),
                    product_of_other_zeros(graph, node, is_zero));
}

/* max and argmax */

/* The winner is found by position, never by comparing a recomputed value. As a select it fuses with its
 * readers, where a scatter would have to be stored. */
static mf_node *max_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    mf_node *x = node->args[which];
    mf_node *winner = spread(graph, node, reduce(graph, &mf_argmax_op, x, node->with.axes));
    mf_node *position = mf_iota(graph, x->shape, first_reduced(node, which));
    return mf_zero_unless(graph, MF_APPLY(graph, "equal", position, winner), spread(graph, node, gradient));
}

/* The first of equal maxima wins, and NaN beats every number. */
static void interpret_max(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const mf_node *x = node->args[0];
    const int axis = first_reduced(node, 0);
    MF_WALK (walk, interpreter, mf_space_of(&node->shape)) {
        mf_coordinates source = {0};
        for (int at = 0; at < node->shape.rank; at++)
            source.at[at < axis ? at : at + 1] = walk.place.at[at];
        const int64_t size = mf_size_at(interpreter, x->shape.axes[axis], &source);
        double best = 0;
        int64_t winner = 0;
        for (; source.at[axis] < size; source.at[axis]++) {
            const double value = *mf_value_at(interpreter, x, &source);
            if (source.at[axis] == 0 || value > best || (isnan(value) && !isnan(best))) {
                best = value;
                winner = source.at[axis];
            }
        }
        out[walk.count] = node->op->position_of ? (double)winner : best;
    }
}

static mf_bounds argmax_bounds(const mf_node *node)
{
    return mf_bounds_of_positions(node->args[0]->shape.axes[first_reduced(node, 0)]);
}

/* The table. A row ends with any other fields. */

/* clang-format off */
#define REDUCTION(name_, typing_, gradient_, interpret_, cost_, noun_, ...)                                    \
    {.name = #name_, .fusion = MF_REDUCTION, .infer = infer_reduction, .shared_axes = first_reduced,           \
     .typing = (typing_), .gradient = (gradient_), .interpret = (interpret_), .cost = (cost_),                 \
     .noun = (noun_), __VA_ARGS__}

const mf_op mf_sum_op = REDUCTION(sum, MF_ON_NUMBERS, sum_gradient, interpret_fold, 2, "total",
    .combines_by = "add", .identity = 0, .bounds = sum_bounds, .linearity = MF_LINEAR, .is_additive = true);
static const mf_op prod_op = REDUCTION(prod, MF_ON_FLOATS, prod_gradient, interpret_fold, 4, "product",
    .combines_by = "multiply", .identity = 1);
const mf_op mf_max_op = REDUCTION(max, MF_ON_NUMBERS, max_gradient, interpret_max, 2, "largest",
    .combines_by = "maximum", .identity = -INFINITY, .bounds = mf_bounds_of_first_or_zero,
    .is_zero_if_empty = true, .takes_one_axis = true);
const mf_op mf_argmax_op = REDUCTION(argmax, MF_ON_NUMBERS, NULL, interpret_max, 4, "winner",
    .position_of = &mf_max_op, .bounds = argmax_bounds, .takes_one_axis = true);
/* clang-format on */

const mf_op *mf_find_reduction(const char *name)
{
    static const mf_op *const reductions[] = {&mf_sum_op, &prod_op, &mf_max_op, &mf_argmax_op};
    for (int at = 0; at < MF_LENGTH(reductions); at++)
        if (strcmp(reductions[at]->name, name) == 0)
            return reductions[at];
    return NULL;
}

mf_node *mf_reduce(mf_graph *graph, const mf_op *op, mf_node *x, unsigned axes)
{
    if (op == &mf_sum_op)
        return mf_sum(graph, x, axes);
    x = op->typing == MF_ON_FLOATS ? mf_as_float(graph, x) : x;
    return axes == 0 && !op->takes_one_axis ? x : reduce(graph, op, x, axes);
}
