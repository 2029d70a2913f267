/* gather and its transpose, scatter. Three shapes take part: the table [B..., N, R...], the indices
 * [B..., I...] and the picked rows [B..., I..., R...]. with.axis is the position of N.
 *
 * A scatter's arguments are pairs of values and indices. Scripts give one pair; a sum of scatters has more.
 */
#include <math.h>

#include "ir/graph/walk.h"
#include "ir/ops/integers.h"

static bool check_table(mf_graph *graph, const mf_node *node, const mf_shape *table, const mf_node *indices)
{
    const char *name = node->op->name;
    const int axis = node->with.axis;
    if (indices->dtype != MF_INT)
        return MF_REFUSE(graph, node, "%s: the indices must be integers", name);
    if (mf_common_axes(table, &indices->shape) < axis)
        return MF_REFUSE(graph, node, "%s: the indices must start with the axes that come before axis %d",
                         name, axis);
    if (axis == 0 && mf_has_ragged(&graph->counts, table))
        return MF_REFUSE(graph, node, "%s: examples of different lengths cannot change places", name);
    if (table->axes[axis] == 0)
        return MF_REFUSE(graph, node, "%s: axis %d is empty", name, axis);
    return true;
}

static void note_bad_index(mf_interpreter *interpreter, const mf_node *node, int64_t index, int64_t limit)
{
    if (!interpreter->faulty) {
        interpreter->bad_index.is_known = true;
        interpreter->bad_index.value = index;
        interpreter->bad_index.limit = limit;
    }
    mf_note_faults(interpreter, node, MF_BAD_INDEX);
}

/* Where a place among the picked rows is in the table. */
static mf_coordinates table_place(mf_interpreter *interpreter, const mf_node *node, const mf_shape *table,
                                  const mf_node *indices, const mf_coordinates *picked)
{
    const int axis = node->with.axis;
    const int64_t size = mf_size_at(interpreter, table->axes[axis], picked);
    const int64_t index = (int64_t)*mf_value_at(interpreter, indices, picked);
    if (index < 0 || index >= size)
        note_bad_index(interpreter, node, index, size);
    mf_coordinates place = *picked;
    place.at[axis] = index < 0 && size > 0 ? 0 : index >= 0 && index < size ? index : size - 1;
    for (int at = axis + 1; at < table->rank; at++)
        place.at[at] = picked->at[indices->shape.rank + at - axis - 1];
    return place; /* at -1 if the axis is empty */
}

const mf_node *mf_checkable_input(const mf_counts *counts, const mf_node *indices, mf_axis limit)
{
    /* The rest of a sliced input may be meant for something else. */
    for (; indices->op->fusion == MF_VIEW && indices->op != &mf_slice_op; indices = indices->args[0])
        if (mf_is_ragged(counts, limit) && indices->op->shared_axes(indices, 0) == 0)
            return NULL;
    return mf_declared_as(indices, MF_INPUT) ? indices : NULL;
}

unsigned mf_loops_of_counts(const mf_shape *shape, const mf_point *point)
{
    unsigned loops = 0;
    for (int at = 0; at < shape->rank; at++)
        loops |= mf_is_count(shape->axes[at]) ? point->at[at]->loops : 0;
    return loops;
}

mf_expr *mf_index_element(mf_reader *reader, const mf_node *indices, mf_axis limit, const mf_point *point)
{
    mf_exprs *exprs = reader->exprs;
    mf_expr *args[] = {reader->read(reader, indices, point), mf_size_expr(exprs, limit, point->at[0])};
    if (mf_checkable_input(exprs->counts, indices, limit))
        return mf_unary(exprs, MF_TRUSTED, 0, args[0]);
    const unsigned loops = mf_loops_of_counts(&indices->shape, point);
    return mf_intern(exprs, (mf_expr){.kind = MF_CHECKED, .loops = loops, .arg_count = 2, .args = args});
}

/* gather */

static bool infer_gather(mf_graph *graph, mf_node *node)
{
    const mf_node *table = node->args[0];
    const mf_node *indices = node->args[1];
    if (!mf_check_axis(graph, node, table) || !check_table(graph, node, &table->shape, indices))
        return false;
    if (indices->shape.rank + table->shape.rank - node->with.axis - 1 > MF_MAX_RANK)
        return MF_REFUSE(graph, node, "gather: the result would have more than %d axes", MF_MAX_RANK);
    node->dtype = table->dtype;
    node->shape = indices->shape;
    for (int at = node->with.axis + 1; at < table->shape.rank; at++)
        node->shape.axes[node->shape.rank++] = table->shape.axes[at];
    return true;
}

/* The gradient of a single pick is a select, which fuses with its readers where a scatter would be stored. */
static mf_node *select_picked_row(mf_graph *graph, const mf_node *node, mf_node *gradient)
{
    const int axis = node->with.axis;
    mf_shape row = node->args[0]->shape;
    mf_shape column = row;
    row.axes[axis] = 1;
    for (int at = axis + 1; at < column.rank; at++)
        column.axes[at] = 1;
    mf_node *places = mf_iota(graph, column, axis);
    column.axes[axis] = 1;
    mf_node *picked = mf_reshape(graph, mf_gather(graph, places, axis, node->args[1]), column);
    return mf_zero_unless(graph, MF_APPLY(graph, "equal", places, picked), mf_reshape(graph, gradient, row));
}

static mf_node *gather_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    const int axis = node->with.axis;
    if (node->args[1]->shape.rank == axis)
        return select_picked_row(graph, node, gradient);
    return mf_scatter_add(graph, gradient, axis, node->args[1], node->args[which]->shape.axes[axis]);
}

static void interpret_gather(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const mf_node *table = node->args[0];
    MF_WALK (walk, interpreter, mf_space_of(&node->shape)) {
        const mf_coordinates source =
            table_place(interpreter, node, &table->shape, node->args[1], &walk.place);
        if (source.at[node->with.axis] >= 0)
            out[walk.count] = *mf_value_at(interpreter, table, &source);
    }
}

static bool depends_on(const mf_exprs *exprs, mf_expr *whole, const mf_expr *part)
{
    const mf_expr_list parts = mf_reachable(exprs, (mf_expr_list){&whole, 1});
    MF_EACH (mf_expr *, each, parts)
        if (*each == part)
            return true;
    return false;
}

static mf_expr *gather_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    const mf_node *table = node->args[0];
    const mf_node *indices = node->args[1];
    const int axis = node->with.axis;
    mf_point source = *point;
    source.at[axis] = mf_index_element(reader, indices, table->shape.axes[axis], point);
    for (int at = axis + 1; at < table->shape.rank; at++)
        source.at[at] = point->at[indices->shape.rank + at - axis - 1];
    mf_expr *element = reader->read(reader, table, &source);
    if (depends_on(reader->exprs, element, source.at[axis]))
        return element;
    /* All rows of the table are alike. The index must still be computed, so that a bad one is a fault. */
    mf_expr *size = mf_size_expr(reader->exprs, table->shape.axes[axis], point->at[0]);
    return mf_or_zero(reader->exprs, mf_binary(reader->exprs, MF_INSIDE, source.at[axis], size), element);
}

static int gather_shares(const mf_node *node, int which)
{
    return which == 0 ? node->with.axis : node->args[1]->shape.rank;
}

const mf_op mf_gather_op = {.name = "gather",
                            .fusion = MF_LOOKUP,
                            .infer = infer_gather,
                            .gradient = gather_gradient,
                            .interpret = interpret_gather,
                            .element = gather_element,
                            .shared_axes = gather_shares,
                            .complaint = "a computed index is out of range",
                            .noun = "picked",
                            .bounds = mf_bounds_of_first_or_zero,
                            .linearity = MF_LINEAR,
                            .takes_indices = true};

mf_node *mf_gather(mf_graph *graph, mf_node *x, int axis, mf_node *indices)
{
    mf_node *args[] = {x, indices};
    return mf_make(graph, (mf_node){.op = &mf_gather_op, .arg_count = 2, .args = args, .with.axis = axis});
}

/* scatter: with.offset is the axis N, and with.value what an untouched slot holds */

static bool infer_pair(mf_graph *graph, mf_node *node, const mf_node *values, const mf_node *indices)
{
    const char *name = node->op->name;
    const int axis = node->with.axis;
    if (mf_common_axes(&values->shape, &indices->shape) < indices->shape.rank)
        return MF_REFUSE(graph, node, "%s: the values must start with the axes of the indices", name);
    if (axis < 0 || axis > indices->shape.rank)
        return MF_REFUSE(graph, node, "%s: there is no axis %d", name, axis);
    if (node->op->takes_one_axis && indices->shape.rank != axis + 1)
        return MF_REFUSE(graph, node, "%s: axis %d must be the last of the indices", name, axis);
    if (axis + 1 + values->shape.rank - indices->shape.rank > MF_MAX_RANK)
        return MF_REFUSE(graph, node, "%s: the result would have more than %d axes", name, MF_MAX_RANK);
    node->shape = indices->shape;
    node->shape.axes[axis] = node->with.offset;
    node->shape.rank = axis + 1;
    for (int at = indices->shape.rank; at < values->shape.rank; at++)
        node->shape.axes[node->shape.rank++] = values->shape.axes[at];
    return check_table(graph, node, &node->shape, indices);
}

static bool infer_scatter(mf_graph *graph, mf_node *node)
{
    node->dtype = node->args[0]->dtype;
    for (int k = 0; k < node->arg_count; k += 2)
        if (!infer_pair(graph, node, node->args[k], node->args[k + 1]))
            return false;
    return true;
}

static mf_node *scatter(mf_graph *graph, const mf_op *op, mf_node *values, mf_node *indices,
                        mf_attributes with)
{
    mf_node *args[] = {values, indices};
    return mf_make(graph, (mf_node){.op = op, .arg_count = 2, .args = args, .with = with});
}

/* A slot that nothing lands in holds the lowest value of its type. */
static mf_node *scatter_max(mf_graph *graph, mf_node *values, int axis, mf_node *indices, mf_axis size)
{
    const double lowest = values && values->dtype == MF_INT ? (double)INT32_MIN : mf_scatter_max_op.identity;
    return scatter(graph, &mf_scatter_max_op, values, indices,
                   (mf_attributes){.axis = axis, .offset = size, .value = lowest});
}

static mf_node *scatter_add_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    return mf_gather(graph, gradient, node->with.axis, node->args[which + 1]);
}

/* Of the values that equal their slot's maximum, the first takes the gradient. Equality is safe here, as the
 * maximum is one of the very values that it is compared with. */
static mf_node *scatter_max_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    mf_node *values = node->args[which];
    mf_node *indices = node->args[which + 1];
    const int axis = node->with.axis;
    mf_node *ties = MF_APPLY(graph, "equal", values, mf_gather(graph, node, axis, indices));
    mf_node *earliness = MF_APPLY(graph, "negate", mf_iota(graph, values->shape, axis));
    mf_node *claims =
        MF_APPLY(graph, "where", ties, earliness, mf_constant(graph, MF_INT, (mf_shape){0}, INT32_MIN));
    mf_node *first =
        mf_gather(graph, scatter_max(graph, claims, axis, indices, node->with.offset), axis, indices);
    mf_node *wins = MF_APPLY(graph, "equal", earliness, first);
    return mf_zero_unless(graph, wins, mf_gather(graph, gradient, axis, indices));
}

static void interpret_scatter(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const mf_op *combine = mf_find_map(node->op->combines_by);
    MF_WALK (walk, interpreter, mf_space_of(&node->shape))
        out[walk.count] = node->with.value;
    for (int k = 0; k < node->arg_count; k += 2) {
        const mf_node *values = node->args[k];
        MF_WALK (walk, interpreter, mf_space_of(&values->shape)) {
            const mf_coordinates target =
                table_place(interpreter, node, &node->shape, node->args[k + 1], &walk.place);
            if (target.at[node->with.axis] < 0)
                continue;
            double *slot = mf_value_at(interpreter, node, &target);
            *slot = combine->meaning((double[]){*slot, interpreter->values[values->id][walk.count]});
            *slot = node->dtype == MF_INT ? mf_wrapped(*slot) : *slot;
        }
    }
}

static mf_bounds scatter_add_bounds(const mf_node *node)
{
    const unsigned index_axes = (1U << node->args[1]->shape.rank) - (1U << node->with.axis);
    return node->arg_count == 2 ? mf_bounds_of_total(node->args[0], index_axes) : MF_ANY_INTEGER;
}

const mf_op mf_scatter_add_op = {.name = "scatter_add",
                                 .fusion = MF_SCATTER,
                                 .infer = infer_scatter,
                                 .gradient = scatter_add_gradient,
                                 .interpret = interpret_scatter,
                                 .shared_axes = mf_shares_up_to_axis,
                                 .cost = 1,
                                 .combines_by = "add",
                                 .complaint = "a computed index is out of range",
                                 .noun = "scattered",
                                 .bounds = scatter_add_bounds,
                                 .linearity = MF_LINEAR,
                                 .is_additive = true,
                                 .takes_indices = true};

const mf_op mf_scatter_max_op = {.name = "scatter_max",
                                 .fusion = MF_SCATTER,
                                 .infer = infer_scatter,
                                 .gradient = scatter_max_gradient,
                                 .interpret = interpret_scatter,
                                 .shared_axes = mf_shares_up_to_axis,
                                 .cost = 2,
                                 .combines_by = "maximum",
                                 .complaint = "a computed index is out of range",
                                 .noun = "maxima",
                                 .identity = -INFINITY,
                                 .takes_one_axis = true,
                                 .takes_indices = true};

mf_node *mf_partial_scatter_add(mf_graph *graph, mf_node *values, int axis, mf_node *indices, mf_axis size)
{
    return scatter(graph, &mf_scatter_add_op, values, indices, (mf_attributes){.axis = axis, .offset = size});
}

mf_node *mf_scatter_add(mf_graph *graph, mf_node *values, int axis, mf_node *indices, mf_axis size)
{
    mf_node *sums = mf_partial_scatter_add(graph, values, axis, indices, size);
    if (!sums || sums->dtype == MF_FLOAT || !mf_is_unbounded(sums))
        return sums;
    mf_node *estimates = mf_partial_scatter_add(graph, mf_as_float(graph, values), axis, indices, size);
    return mf_checked_total(graph, sums, estimates, true); /* a float that takes many terms drifts */
}

/* No integer is free to mark an empty slot, so a second scatter tells which slots were reached. */
mf_node *mf_scatter_max(mf_graph *graph, mf_node *values, int axis, mf_node *indices, mf_axis size)
{
    mf_node *largest = scatter_max(graph, values, axis, indices, size);
    if (!largest || largest->dtype == MF_FLOAT)
        return largest;
    mf_node *zero = mf_constant(graph, MF_INT, (mf_shape){0}, 0);
    mf_node *reached = scatter_max(graph, mf_broadcast(graph, zero, values->shape), axis, indices, size);
    return MF_APPLY(graph, "where", MF_APPLY(graph, "equal", reached, zero), largest, zero);
}
