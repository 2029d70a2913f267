/* Primitives that move pieces along one axis: slice, concat and shift. */
#include <inttypes.h>

#include "ir/graph/walk.h"
#include "ir/ops/ops.h"

static bool check_width(mf_graph *graph, const mf_node *node, const mf_node *operand)
{
    if (!mf_check_axis(graph, node, operand))
        return false;
    const mf_axis axis = operand->shape.axes[node->with.axis];
    return !mf_is_count(axis) || MF_REFUSE(graph, node, "%s: %s is a count, not a width; use gather along it",
                                           node->op->name, mf_axis_text(&graph->counts, axis).text);
}

/* Serves slice too, whose places are never outside. */
static void interpret_shift(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const mf_node *x = node->args[0];
    const int axis = node->with.axis;
    MF_WALK (walk, interpreter, mf_space_of(&node->shape)) {
        mf_coordinates source = walk.place;
        source.at[axis] += node->with.offset;
        if (source.at[axis] >= 0 &&
            source.at[axis] < mf_size_at(interpreter, x->shape.axes[axis], &walk.place))
            out[walk.count] = *mf_value_at(interpreter, x, &source);
    }
}

static mf_expr *moved(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    return mf_plus(reader->exprs, point->at[node->with.axis], mf_index(reader->exprs, node->with.offset));
}

/* slice */

static bool infer_slice(mf_graph *graph, mf_node *node)
{
    if (!check_width(graph, node, node->args[0]))
        return false;
    const int64_t first = node->with.offset;
    const int64_t width = node->shape.axes[node->with.axis];
    if (first < 0 || width < 0 || first > node->args[0]->shape.axes[node->with.axis] - width)
        return MF_REFUSE(graph, node, "slice: %" PRId64 " rows from row %" PRId64 " do not fit in axis %d",
                         width, first, node->with.axis);
    return true;
}

static mf_node *slice_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    const int axis = node->with.axis;
    mf_shape before = node->shape;
    mf_shape after = node->shape;
    before.axes[axis] = node->with.offset;
    after.axes[axis] = node->args[which]->shape.axes[axis] - node->with.offset - node->shape.axes[axis];
    mf_node *parts[] = {mf_constant(graph, MF_FLOAT, before, 0), gradient,
                        mf_constant(graph, MF_FLOAT, after, 0)};
    return mf_concat(graph, parts, MF_LENGTH(parts), axis);
}

static mf_expr *slice_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    mf_point source = *point;
    source.at[node->with.axis] = moved(reader, node, point);
    return reader->read(reader, node->args[0], &source);
}

const mf_op mf_slice_op = {.name = "slice",
                           .fusion = MF_VIEW,
                           .infer = infer_slice,
                           .gradient = slice_gradient,
                           .interpret = interpret_shift,
                           .element = slice_element,
                           .shared_axes = mf_shares_up_to_axis,
                           .bounds = mf_bounds_of_arguments,
                           .linearity = MF_LINEAR};

mf_node *mf_slice(mf_graph *graph, mf_node *x, int axis, int64_t first, int64_t width)
{
    if (!x)
        return NULL;
    mf_node draft = {.op = &mf_slice_op, .dtype = x->dtype, .shape = x->shape, .arg_count = 1, .args = &x};
    draft.with = (mf_attributes){.axis = axis, .offset = first};
    if (!mf_check_axis(graph, &draft, x))
        return NULL;
    draft.shape.axes[axis] = width;
    return first == 0 && width >= 0 && width == x->shape.axes[axis] ? x : mf_make(graph, draft);
}

/* concat */

static bool infer_concat(mf_graph *graph, mf_node *node)
{
    const int axis = node->with.axis;
    node->dtype = node->args[0]->dtype;
    node->shape = node->args[0]->shape;
    int64_t width = 0;
    for (int k = 0; k < node->arg_count; k++) {
        if (!check_width(graph, node, node->args[k]))
            return false;
        node->shape.axes[axis] = node->args[k]->shape.axes[axis];
        if (node->args[k]->dtype != node->dtype || !mf_same_shape(&node->args[k]->shape, &node->shape))
            return MF_REFUSE(graph, node, "concat: the shapes may differ only in axis %d", axis);
        width += node->shape.axes[axis];
    }
    node->shape.axes[axis] = width;
    return true;
}

static mf_node *concat_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    const int axis = node->with.axis;
    int64_t first = 0;
    for (int k = 0; k < which; k++)
        first += node->args[k]->shape.axes[axis];
    return mf_slice(graph, gradient, axis, first, node->args[which]->shape.axes[axis]);
}

static void interpret_concat(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const int axis = node->with.axis;
    MF_WALK (walk, interpreter, mf_space_of(&node->shape)) {
        mf_coordinates source = walk.place;
        mf_node *const *part = node->args;
        for (; source.at[axis] >= (*part)->shape.axes[axis]; part++)
            source.at[axis] -= (*part)->shape.axes[axis];
        out[walk.count] = *mf_value_at(interpreter, *part, &source);
    }
}

const mf_op mf_concat_op = {.name = "concat",
                            .fusion = MF_JOIN,
                            .infer = infer_concat,
                            .gradient = concat_gradient,
                            .interpret = interpret_concat,
                            .shared_axes = mf_shares_up_to_axis,
                            .noun = "joined",
                            .bounds = mf_bounds_of_arguments,
                            .linearity = MF_LINEAR};

mf_node *mf_concat(mf_graph *graph, mf_node *const *parts, int part_count, int axis)
{
    if (part_count == 0) {
        mf_refuse(graph, NULL, 0, "concat: there is nothing to join");
        return NULL;
    }
    bool floats = false;
    for (int k = 0; k < part_count; k++)
        floats |= parts[k] && parts[k]->dtype == MF_FLOAT;
    mf_node **args = MF_NEW(graph->pool, mf_node *, part_count);
    for (int k = 0; k < part_count; k++)
        args[k] = floats ? mf_as_float(graph, parts[k]) : parts[k];
    return mf_make(graph,
                   (mf_node){.op = &mf_concat_op, .arg_count = part_count, .args = args, .with.axis = axis});
}

/* shift */

static bool infer_shift(mf_graph *graph, mf_node *node)
{
    node->dtype = node->args[0]->dtype;
    node->shape = node->args[0]->shape;
    if (node->with.offset < -INT32_MAX || node->with.offset > INT32_MAX)
        return MF_REFUSE(graph, node, "shift: the distance may be %d at most", INT32_MAX);
    if (node->with.axis == 0 && mf_has_ragged(&graph->counts, &node->shape))
        return MF_REFUSE(graph, node, "shift: examples of different lengths cannot change places");
    return mf_check_axis(graph, node, node);
}

static mf_node *shift_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    (void)which;
    return mf_shift(graph, gradient, node->with.axis, -node->with.offset);
}

/* Reads the nearest element that exists and then discards it, so that no load needs a guard. */
static mf_expr *shift_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    mf_exprs *exprs = reader->exprs;
    mf_expr *wanted = moved(reader, node, point);
    mf_expr *size = mf_size_expr(exprs, node->shape.axes[node->with.axis], point->at[0]);
    mf_point source = *point;
    source.at[node->with.axis] = mf_binary(exprs, MF_CLAMPED, wanted, size);
    return mf_or_zero(exprs, mf_binary(exprs, MF_INSIDE, wanted, size),
                      reader->read(reader, node->args[0], &source));
}

const mf_op mf_shift_op = {.name = "shift",
                           .fusion = MF_LOOKUP,
                           .infer = infer_shift,
                           .gradient = shift_gradient,
                           .interpret = interpret_shift,
                           .element = shift_element,
                           .shared_axes = mf_shares_up_to_axis,
                           .cost = 1,
                           .noun = "neighbour",
                           .bounds = mf_bounds_of_first_or_zero,
                           .linearity = MF_LINEAR,
                           .is_positional = true};

mf_node *mf_shift(mf_graph *graph, mf_node *x, int axis, int64_t offset)
{
    return offset == 0
               ? x
               : mf_make_unary(graph, &mf_shift_op, x, (mf_attributes){.axis = axis, .offset = offset});
}
