/* Views that keep every element: reshape, transpose and broadcast. */
#include <stdlib.h>
#include <string.h>

#include "ir/graph/walk.h"
#include "ir/ops/ops.h"

static mf_node *make_view(mf_graph *graph, const mf_op *op, mf_node *x, mf_shape shape)
{
    if (!x || mf_same_shape(&x->shape, &shape))
        return x;
    return mf_make(graph, (mf_node){.op = op, .dtype = x->dtype, .shape = shape, .arg_count = 1, .args = &x});
}

/* reshape */

/* Multiplies the widths from *at up to the next count, and moves past both. That count is 0 at the end. */
static double next_widths(const mf_shape *shape, int *at, mf_axis *count)
{
    double product = 1;
    for (; *at < shape->rank && !mf_is_count(shape->axes[*at]); ++*at)
        product *= (double)shape->axes[*at];
    *count = *at < shape->rank ? shape->axes[(*at)++] : 0;
    return product;
}

static bool infer_reshape(mf_graph *graph, mf_node *node)
{
    int from = 0;
    int to = 0;
    mf_axis old_count = 0;
    mf_axis new_count = 0;
    do {
        if (next_widths(&node->args[0]->shape, &from, &old_count) !=
                next_widths(&node->shape, &to, &new_count) ||
            old_count != new_count)
            return MF_REFUSE(graph, node,
                             "reshape: cannot make %s: counts stay as they are, and the widths between them "
                             "must multiply to the same",
                             mf_type_text(&graph->counts, node->dtype, &node->shape).text);
    } while (old_count != 0);
    return true;
}

static mf_node *reshape_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    return mf_reshape(graph, gradient, node->args[which]->shape);
}

static void interpret_reshape(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    memcpy(out, interpreter->values[node->args[0]->id],
           (size_t)mf_elements_of(interpreter, node) * sizeof *out);
}

/* Adds the next axis that is not of width 1 to a run, and gives its width. A count matches only itself. */
static int64_t extend_run(const mf_shape *shape, int *at, mf_run *run)
{
    while (*at < shape->rank && shape->axes[*at] == 1)
        ++*at;
    if (*at == shape->rank)
        return 1;
    run->positions[run->count++] = *at;
    return shape->axes[(*at)++];
}

/* Pairs the shortest runs of equal size in the two shapes, so that only an axis that really is split or
 * merged costs any arithmetic. */
static mf_expr *reshape_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    const mf_node *x = node->args[0];
    const mf_space old_space = mf_space_of(&x->shape);
    const mf_space new_space = mf_space_of(&node->shape);
    mf_point source = {0};
    for (int at = 0; at < x->shape.rank; at++)
        source.at[at] = mf_index(reader->exprs, 0);
    for (int from = 0, to = 0; from < x->shape.rank;) {
        mf_run old_run = {0};
        mf_run new_run = {0};
        int64_t old_size = extend_run(&x->shape, &from, &old_run);
        int64_t new_size = extend_run(&node->shape, &to, &new_run);
        while (old_size != new_size) {
            if (old_size < new_size)
                old_size *= extend_run(&x->shape, &from, &old_run);
            else
                new_size *= extend_run(&node->shape, &to, &new_run);
        }
        mf_expr *flat = mf_flatten(reader->exprs, &new_space, &new_run, point);
        mf_unflatten(reader->exprs, &old_space, &old_run, flat, &source);
    }
    return reader->read(reader, x, &source);
}

static int reshape_shares(const mf_node *node, int which)
{
    return mf_common_axes(&node->shape, &node->args[which]->shape);
}

const mf_op mf_reshape_op = {.name = "reshape",
                             .fusion = MF_VIEW,
                             .infer = infer_reshape,
                             .gradient = reshape_gradient,
                             .interpret = interpret_reshape,
                             .element = reshape_element,
                             .shared_axes = reshape_shares,
                             .bounds = mf_bounds_of_arguments,
                             .linearity = MF_LINEAR,
                             .moves_nothing = true};

mf_node *mf_reshape(mf_graph *graph, mf_node *x, mf_shape shape)
{
    return make_view(graph, &mf_reshape_op, x, shape);
}

/* transpose */

static bool infer_transpose(mf_graph *graph, mf_node *node)
{
    const mf_node *x = node->args[0];
    node->dtype = x->dtype;
    node->shape.rank = x->shape.rank;
    unsigned seen = 0;
    for (int at = 0; at < x->shape.rank; at++) {
        const int from = node->with.order[at];
        if (from < 0 || from >= x->shape.rank || (seen >> from & 1))
            return MF_REFUSE(graph, node, "transpose: the order must name each axis once");
        seen |= 1U << from;
        node->shape.axes[at] = x->shape.axes[from];
    }
    /* Ragged lengths go by the first axis, so another axis of the same count cannot take its place. */
    if (mf_has_ragged(&graph->counts, &x->shape) && node->with.order[0] != 0)
        return MF_REFUSE(graph, node, "transpose: the parent of a ragged axis must stay first");
    return true;
}

static mf_node *transpose_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    int inverse[MF_MAX_RANK] = {0};
    for (int at = 0; at < node->args[which]->shape.rank; at++)
        inverse[node->with.order[at]] = at;
    return mf_transpose(graph, gradient, inverse);
}

static void interpret_transpose(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    MF_WALK (walk, interpreter, mf_space_of(&node->shape)) {
        mf_coordinates source = {0};
        for (int at = 0; at < node->shape.rank; at++)
            source.at[node->with.order[at]] = walk.place.at[at];
        out[walk.count] = *mf_value_at(interpreter, node->args[0], &source);
    }
}

static bool has_large_remainder(const mf_expr *index)
{
    enum { LARGE = 1 << 20 }; /* times the largest stride, MF_MAX_ELEMENTS, it still fits in 64 bits */
    for (int k = 0; index->kind == MF_POLYNOMIAL && k < index->arg_count; k++)
        if (index->args[k]->kind == MF_QUOTIENT && llabs(index->factors[k]) > LARGE)
            return true;
    return false;
}

/* Between reshapes, each transpose multiplies the factors of a remainder by a stride, and a few in a row
 * would overflow. A clamp changes no coordinate, but makes it an atom, whose factor starts again from 1. */
static mf_expr *transpose_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    mf_point source = {0};
    for (int at = 0; at < node->shape.rank; at++) {
        mf_expr *coordinate = point->at[at];
        if (has_large_remainder(coordinate))
            coordinate = mf_binary(reader->exprs, MF_CLAMPED, coordinate,
                                   mf_size_expr(reader->exprs, node->shape.axes[at], point->at[0]));
        source.at[node->with.order[at]] = coordinate;
    }
    return reader->read(reader, node->args[0], &source);
}

static int unmoved_axes(const int *order, int rank)
{
    int unmoved = 0;
    while (unmoved < rank && order[unmoved] == unmoved)
        unmoved++;
    return unmoved;
}

static int transpose_shares(const mf_node *node, int which)
{
    return unmoved_axes(node->with.order, node->args[which]->shape.rank);
}

const mf_op mf_transpose_op = {.name = "transpose",
                               .fusion = MF_VIEW,
                               .infer = infer_transpose,
                               .gradient = transpose_gradient,
                               .interpret = interpret_transpose,
                               .element = transpose_element,
                               .shared_axes = transpose_shares,
                               .bounds = mf_bounds_of_arguments,
                               .linearity = MF_LINEAR};

mf_node *mf_transpose(mf_graph *graph, mf_node *x, const int *order)
{
    if (!x || unmoved_axes(order, x->shape.rank) == x->shape.rank)
        return x;
    mf_attributes with = {0};
    memcpy(with.order, order, (size_t)x->shape.rank * sizeof *order);
    return mf_make_unary(graph, &mf_transpose_op, x, with);
}

/* broadcast: the argument's axes line up with the result's last ones */

static int added_axes(const mf_node *node)
{
    return node->shape.rank - node->args[0]->shape.rank;
}

static bool infer_broadcast(mf_graph *graph, mf_node *node)
{
    const mf_shape *from = &node->args[0]->shape;
    bool fits = added_axes(node) == 0 || (added_axes(node) > 0 && !mf_has_ragged(&graph->counts, from));
    for (int at = 0; fits && at < from->rank; at++)
        fits = from->axes[at] == 1 || from->axes[at] == node->shape.axes[at + added_axes(node)];
    return fits || MF_REFUSE(graph, node, "broadcast: cannot stretch it to %s",
                             mf_type_text(&graph->counts, node->dtype, &node->shape).text);
}

static mf_node *broadcast_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    const mf_shape *from = &node->args[which]->shape;
    unsigned stretched = 0;
    for (int at = 0; at < node->shape.rank; at++)
        if (at < added_axes(node) || from->axes[at - added_axes(node)] != node->shape.axes[at])
            stretched |= 1U << at;
    return mf_reshape(graph, mf_sum(graph, gradient, stretched), *from);
}

static void interpret_broadcast(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const mf_node *x = node->args[0];
    MF_WALK (walk, interpreter, mf_space_of(&node->shape)) {
        mf_coordinates source = {0};
        for (int at = 0; at < x->shape.rank; at++)
            source.at[at] = x->shape.axes[at] == 1 ? 0 : walk.place.at[at + added_axes(node)];
        out[walk.count] = *mf_value_at(interpreter, x, &source);
    }
}

static mf_expr *broadcast_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    const mf_node *x = node->args[0];
    mf_point source = {0};
    for (int at = 0; at < x->shape.rank; at++)
        source.at[at] =
            x->shape.axes[at] == 1 ? mf_index(reader->exprs, 0) : point->at[at + added_axes(node)];
    return reader->read(reader, x, &source);
}

static int broadcast_shares(const mf_node *node, int which)
{
    return added_axes(node) > 0 ? 0 : reshape_shares(node, which);
}

const mf_op mf_broadcast_op = {.name = "broadcast",
                               .fusion = MF_VIEW,
                               .infer = infer_broadcast,
                               .gradient = broadcast_gradient,
                               .interpret = interpret_broadcast,
                               .element = broadcast_element,
                               .shared_axes = broadcast_shares,
                               .bounds = mf_bounds_of_arguments,
                               .linearity = MF_LINEAR};

mf_node *mf_broadcast(mf_graph *graph, mf_node *x, mf_shape shape)
{
    return make_view(graph, &mf_broadcast_op, x, shape);
}
