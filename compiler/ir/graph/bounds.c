#include "ir/graph/bounds.h"

#include <math.h>

mf_bounds mf_between(double low, double high)
{
    return low >= INT32_MIN && high <= INT32_MAX ? (mf_bounds){(int32_t)low, (int32_t)high} : MF_ANY_INTEGER;
}

mf_bounds mf_either_bounds(mf_bounds a, mf_bounds b)
{
    return mf_between(fmin(a.low, b.low), fmax(a.high, b.high));
}

static mf_bounds or_zero(mf_bounds bounds)
{
    return mf_either_bounds(bounds, (mf_bounds){0, 0});
}

static double largest_size(mf_axis axis)
{
    return mf_is_count(axis) ? INT32_MAX : (double)axis;
}

mf_bounds mf_bounds_of_positions(mf_axis axis)
{
    return mf_between(0, fmax(largest_size(axis) - 1, 0));
}

mf_bounds mf_bounds_of_total(const mf_node *terms, unsigned axes)
{
    double count = 1;
    for (int at = 0; at < terms->shape.rank; at++)
        count *= axes >> at & 1 ? largest_size(terms->shape.axes[at]) : 1;
    return or_zero(mf_between(count * terms->bounds.low, count * terms->bounds.high));
}

mf_bounds mf_bounds_of_arguments(const mf_node *node)
{
    mf_bounds bounds = node->args[0]->bounds;
    for (int k = 1; k < node->arg_count; k++)
        bounds = mf_either_bounds(bounds, node->args[k]->bounds);
    return bounds;
}

mf_bounds mf_bounds_of_first_or_zero(const mf_node *node)
{
    return or_zero(node->args[0]->bounds);
}
