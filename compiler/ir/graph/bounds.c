/* What is known of an integer tensor before it is computed: the least and the greatest value that it may
 * hold. Builders use it to leave out the checks that cannot fail, so it may be too wide but never too narrow.
 */
#include <math.h>

#include "ir/ops/ops.h"

static const mf_bounds any = {INT32_MIN, INT32_MAX};

/* A result that may wrap round may be anything. */
static mf_bounds between(double low, double high)
{
    return low >= INT32_MIN && high <= INT32_MAX ? (mf_bounds){(int32_t)low, (int32_t)high} : any;
}

static mf_bounds either(mf_bounds a, mf_bounds b)
{
    return between(fmin(a.low, b.low), fmax(a.high, b.high));
}

static mf_bounds or_zero(mf_bounds bounds)
{
    return either(bounds, (mf_bounds){0, 0});
}

static double largest_size(mf_axis axis)
{
    return mf_is_count(axis) ? INT32_MAX : (double)axis;
}

static mf_bounds positions_along(mf_axis axis)
{
    return between(0, fmax(largest_size(axis) - 1, 0));
}

static mf_bounds of_literal(const mf_counts *counts, const mf_node *node)
{
    const double *data = node->with.data;
    const int64_t count = (int64_t)mf_typical_elements(counts, &node->shape);
    mf_bounds bounds = count > 0 ? between(data[0], data[0]) : any;
    for (int64_t at = 1; at < count; at++)
        bounds = either(bounds, between(data[at], data[at]));
    return bounds;
}

static mf_bounds of_generator(const mf_node *node)
{
    if (node->op == &mf_constant_op)
        return between(node->with.value, node->with.value);
    return node->op == &mf_iota_op ? positions_along(node->shape.axes[node->with.axis])
                                   : between(0, INT32_MAX);
}

/* For a map that only rises or only falls with each argument, while the other stands still. */
static mf_bounds at_corners(const mf_node *node)
{
    const mf_bounds a = node->args[0]->bounds, b = node->args[node->arg_count - 1]->bounds;
    double low = INFINITY, high = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        const double value =
            node->op->meaning((double[]){corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low});
        low = fmin(low, value);
        high = fmax(high, value);
    }
    return between(low, high);
}

static mf_bounds of_map(const mf_node *node)
{
    const mf_bounds a = node->args[0]->bounds, b = node->args[node->arg_count - 1]->bounds;
    if (node->op->typing == MF_COMPARES)
        return between(0, 1);
    if (node->op->typing == MF_SELECTS)
        return either(node->args[1]->bounds, b);
    if (node->op->fault)
        return a;
    if (mf_is_map(node, "bitwise_and") && (a.low >= 0 || b.low >= 0))
        return between(0, fmin(a.low >= 0 ? a.high : INT32_MAX, b.low >= 0 ? b.high : INT32_MAX));
    if ((mf_is_map(node, "bitwise_or") || mf_is_map(node, "bitwise_xor")) && mf_is_mask(either(a, b)))
        return between(0, 1);
    if (mf_is_map(node, "int_remainder") && b.low > 0)
        return between(0, b.high - 1);
    return node->op->is_monotonic ? at_corners(node) : any;
}

/* Of a sum of up to all the elements of `terms` along some axes. */
static mf_bounds of_total(const mf_node *terms, unsigned axes)
{
    double count = 1;
    for (int at = 0; at < terms->shape.rank; at++)
        count *= axes >> at & 1 ? largest_size(terms->shape.axes[at]) : 1;
    return or_zero(between(count * terms->bounds.low, count * terms->bounds.high));
}

static mf_bounds of_reduction(const mf_node *node)
{
    const mf_node *x = node->args[0];
    if (node->op == &mf_argmax_op)
        return positions_along(x->shape.axes[__builtin_ctz(node->with.axes)]);
    return node->op == &mf_sum_op ? of_total(x, node->with.axes) : or_zero(x->bounds);
}

static mf_bounds of_scatter(const mf_node *node)
{
    if (node->op != &mf_scatter_add_op || node->arg_count > 2)
        return any;
    return of_total(node->args[0], (1U << node->args[1]->shape.rank) - (1U << node->with.axis));
}

static mf_bounds of_all_arguments(const mf_node *node)
{
    mf_bounds bounds = node->args[0]->bounds;
    for (int k = 1; k < node->arg_count; k++)
        bounds = either(bounds, node->args[k]->bounds);
    return bounds;
}

mf_bounds mf_find_bounds(const mf_counts *counts, const mf_node *node)
{
    if (node->dtype != MF_INT)
        return any;
    switch (node->op->fusion) {
    case MF_SOURCE:
        return node->op == &mf_literal_op ? of_literal(counts, node) : any;
    case MF_GENERATOR:
        return of_generator(node);
    case MF_MAP:
        return of_map(node);
    case MF_LOOKUP:
        return or_zero(node->args[0]->bounds);
    case MF_VIEW:
    case MF_JOIN:
    case MF_MARKER:
        return of_all_arguments(node);
    case MF_REDUCTION:
        return of_reduction(node);
    case MF_SCATTER:
        return of_scatter(node);
    default:
        return any;
    }
}
