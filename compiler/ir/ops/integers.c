/* Integers are exact, or the step has a fault.
 *
 * A sum or a power may need more than 32 bits. So it is computed twice: modulo 2^32, which is exact whenever
 * the result fits, and in floats, which are close enough to tell whether it does. The map checked_fit holds
 * both. A reader that wants a float takes the second, and then nothing is checked. */
#include "ir/ops/integers.h"

#include <math.h>

bool mf_is_unbounded(const mf_node *node)
{
    return node->bounds.low == INT32_MIN && node->bounds.high == INT32_MAX;
}

mf_node *mf_as_float(mf_graph *graph, mf_node *x)
{
    if (!x || x->dtype != MF_INT)
        return x;
    const mf_node *source = x->op == &mf_reshape_op ? x->args[0] : x; /* as keepdim leaves it */
    if (!mf_is_map(source, "checked_fit"))
        return mf_make_unary(graph, mf_find_map("to_float"), x, (mf_attributes){0});
    return mf_reshape(graph, source->args[1], x->shape);
}

/* The float nearest to a sum, even where its terms cancel. The wrapped sum gives the low bits, so the
 * estimate need only tell how often it wrapped round. */
static mf_node *unwrapped(mf_graph *graph, mf_node *wrapped, mf_node *estimate)
{
    mf_node *period = mf_scalar(graph, 0x1p32), *rest = mf_as_float(graph, wrapped);
    mf_node *lost = MF_APPLY(graph, "divide", MF_APPLY(graph, "subtract", estimate, rest), period);
    mf_node *wraps = MF_APPLY(graph, "floor", MF_APPLY(graph, "add", lost, mf_scalar(graph, 0.5)));
    return MF_APPLY(graph, "add", rest, MF_APPLY(graph, "multiply", wraps, period));
}

mf_node *mf_checked_total(mf_graph *graph, mf_node *wrapped, mf_node *estimate, bool may_cancel)
{
    return MF_APPLY(graph, "checked_fit", wrapped,
                    may_cancel ? unwrapped(graph, wrapped, estimate) : estimate);
}

mf_node *mf_floor_of_integers(mf_graph *graph, mf_node *const *args)
{
    (void)graph;
    return args[0];
}

mf_node *mf_relu_of_integers(mf_graph *graph, mf_node *const *args)
{
    return MF_APPLY(graph, "maximum", args[0], mf_constant(graph, MF_INT, (mf_shape){0}, 0));
}

/* An exponent that the script makes negative, as in 2 ^ -iota, asks for fractions. */
mf_node *mf_power_of_integers(mf_graph *graph, mf_node *const *args)
{
    mf_node *real = MF_APPLY(graph, "power", mf_as_float(graph, args[0]), mf_as_float(graph, args[1]));
    if (args[1]->bounds.low < 0 && !mf_is_unbounded(args[1]))
        return real;
    return MF_APPLY(graph, "checked_fit", MF_APPLY(graph, "int_power", args[0], args[1]), real);
}

static mf_node *divide(mf_graph *graph, const char *what, const char *primitive, mf_node *const *args)
{
    const mf_bounds bounds = args[1]->bounds;
    if (bounds.low == 0 && bounds.high == 0 && mf_typical_elements(&graph->counts, &args[1]->shape) > 0) {
        mf_refuse(graph, NULL, 0, "%s: an integer cannot be divided by zero", what);
        return NULL;
    }
    const bool may_be_zero = bounds.low <= 0 && bounds.high >= 0;
    return MF_APPLY(graph, primitive, args[0],
                    may_be_zero ? MF_APPLY(graph, "checked_divisor", args[1]) : args[1]);
}

mf_node *mf_floor_divide_of_integers(mf_graph *graph, mf_node *const *args)
{
    return divide(graph, "floor_divide", "int_quotient", args);
}

mf_node *mf_remainder_of_integers(mf_graph *graph, mf_node *const *args)
{
    return divide(graph, "remainder", "int_remainder", args);
}

mf_node *mf_checked_mask_of_integers(mf_graph *graph, mf_node *const *args)
{
    return mf_is_mask(args[0]->bounds)
               ? args[0]
               : mf_make_unary(graph, mf_find_map("checked_mask"), args[0], (mf_attributes){0});
}
