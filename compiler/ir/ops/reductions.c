/* sum, max and argmax. with.axes has a bit for each position that goes; for max and argmax that is one. */
#include <math.h>

#include "ir/graph/walk.h"
#include "ir/ops/integers.h"

static bool infer_reduction(mf_graph *graph, mf_node *node)
{
    const mf_shape *from = &node->args[0]->shape;
    const unsigned axes = node->with.axes;
    if (axes == 0 || axes >> from->rank != 0)
        return MF_REFUSE(graph, node, "%s: there is no such axis", node->op->name);
    node->dtype = node->op == &mf_argmax_op ? MF_INT : node->args[0]->dtype;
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

/* A tensor of the result's shape, repeated along the axes that went. */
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

static unsigned axis_bit(int axis)
{
    return axis >= 0 && axis < MF_MAX_RANK ? 1U << axis : 0;
}

/* sum */

static mf_node *sum_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    (void)which;
    return spread(graph, node, gradient);
}

static void interpret_sum(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    (void)out;
    const mf_node *x = node->args[0];
    MF_WALK (walk, interpreter, mf_space_of(&x->shape)) {
        mf_coordinates target = {0};
        for (int at = 0, kept = 0; at < x->shape.rank; at++)
            if (!(node->with.axes >> at & 1))
                target.at[kept++] = walk.place.at[at];
        double *total = mf_value_at(interpreter, node, &target);
        *total += interpreter->values[x->id][walk.count];
        *total = node->dtype == MF_INT ? mf_wrapped(*total) : *total;
    }
}

const mf_op mf_sum_op = {.name = "sum",
                         .fusion = MF_REDUCTION,
                         .infer = infer_reduction,
                         .gradient = sum_gradient,
                         .interpret = interpret_sum,
                         .shared_axes = first_reduced,
                         .cost = 2,
                         .noun = "total"};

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

/* max and argmax */

/* The winner is found by position, never by comparing a recomputed value. As a select it fuses with its
 * readers, where a scatter would have to be stored. */
static mf_node *max_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    mf_node *x = node->args[which];
    const int axis = first_reduced(node, which);
    mf_node *winner = spread(graph, node, mf_argmax(graph, x, axis));
    mf_node *position = mf_iota(graph, x->shape, axis);
    return mf_zero_unless(graph, MF_APPLY(graph, "equal", position, winner), spread(graph, node, gradient));
}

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
        out[walk.count] = node->op == &mf_argmax_op ? (double)winner : best;
    }
}

const mf_op mf_max_op = {.name = "max",
                         .fusion = MF_REDUCTION,
                         .infer = infer_reduction,
                         .gradient = max_gradient,
                         .interpret = interpret_max,
                         .shared_axes = first_reduced,
                         .cost = 2,
                         .noun = "largest"};

const mf_op mf_argmax_op = {.name = "argmax",
                            .fusion = MF_REDUCTION,
                            .infer = infer_reduction,
                            .interpret = interpret_max,
                            .shared_axes = first_reduced,
                            .cost = 4,
                            .noun = "winner"};

mf_node *mf_max(mf_graph *graph, mf_node *x, int axis)
{
    return reduce(graph, &mf_max_op, x, axis_bit(axis));
}

mf_node *mf_argmax(mf_graph *graph, mf_node *x, int axis)
{
    return reduce(graph, &mf_argmax_op, x, axis_bit(axis));
}
