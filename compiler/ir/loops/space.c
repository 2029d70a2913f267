#include "ir/loops/space.h"

/* A packing's number says how often each ragged count occurs, in this many bits a count. The order of the
 * axes does not change where an example starts. */
enum { BITS_A_COUNT = 3 };

mf_shape mf_packing_shape(const mf_counts *counts, int64_t packing)
{
    mf_shape shape = {.rank = 1};
    for (int index = 0; index < counts->count; index++, packing >>= BITS_A_COUNT)
        for (int64_t times = packing % (1 << BITS_A_COUNT); times > 0; times--) {
            shape.axes[0] = counts->items[index].parent;
            shape.axes[shape.rank++] = MF_COUNT(index);
        }
    return shape;
}

mf_space mf_space_of(const mf_shape *shape)
{
    mf_space space = {.rank = shape->rank};
    for (int at = 0; at < shape->rank; at++)
        space.axes[at] = shape->axes[at];
    return space;
}

mf_run mf_run_of(int first, int end)
{
    mf_run run = {0};
    for (int at = first; at < end; at++)
        run.positions[run.count++] = at;
    return run;
}

mf_expr *mf_size_expr(mf_exprs *exprs, mf_axis axis, mf_expr *example)
{
    if (mf_is_ragged(exprs->counts, axis))
        return mf_unary(exprs, MF_LENGTH_OF, mf_count_index(axis), example);
    return mf_is_count(axis) ? mf_leaf(exprs, MF_ROWS, mf_count_index(axis)) : mf_index(exprs, axis);
}

/* How a run that crosses examples of unequal size is laid out. Other runs have packing 0. */
typedef struct {
    int64_t packing;
    mf_expr *dense; /* the product of the axes that are the same in every example */
} run_layout;

static run_layout layout_of(mf_exprs *exprs, const mf_space *space, const mf_run *run)
{
    run_layout layout = {0, mf_index(exprs, 1)};
    for (int k = 1; k < run->count && run->positions[0] == 0; k++) {
        const mf_axis axis = space->axes[run->positions[k]];
        if (mf_is_ragged(exprs->counts, axis))
            layout.packing += (int64_t)1 << (BITS_A_COUNT * mf_count_index(axis));
        else
            layout.dense = mf_times(exprs, layout.dense, mf_size_expr(exprs, axis, NULL));
    }
    return layout;
}

static mf_expr *example_start(mf_exprs *exprs, run_layout layout, mf_expr *example)
{
    return mf_times(exprs, mf_unary(exprs, MF_START, layout.packing, example), layout.dense);
}

/* The product of the run's sizes from its entry `first` on, within one example. */
static mf_expr *size_from(mf_exprs *exprs, const mf_space *space, const mf_run *run, int first,
                          const mf_point *point)
{
    mf_expr *size = mf_index(exprs, 1);
    for (int k = first; k < run->count; k++)
        size = mf_times(exprs, size, mf_size_expr(exprs, space->axes[run->positions[k]], point->at[0]));
    return size;
}

mf_expr *mf_run_extent(mf_exprs *exprs, const mf_space *space, const mf_run *run, const mf_point *point)
{
    const run_layout layout = layout_of(exprs, space, run);
    if (layout.packing)
        return mf_times(exprs, mf_leaf(exprs, MF_TOTAL, layout.packing), layout.dense);
    return size_from(exprs, space, run, 0, point);
}

double mf_typical_extent(const mf_counts *counts, const mf_space *space, const mf_run *run)
{
    double extent = 1;
    for (int k = 0; k < run->count; k++)
        extent *= mf_typical_elements(counts, &(mf_shape){1, {space->axes[run->positions[k]]}});
    return extent;
}

void mf_unflatten(mf_exprs *exprs, const mf_space *space, const mf_run *run, mf_expr *flat, mf_point *point)
{
    const run_layout layout = layout_of(exprs, space, run);
    if (layout.packing) {
        point->at[0] = mf_unary(exprs, MF_OWNER, layout.packing, mf_quotient(exprs, flat, layout.dense));
        flat = mf_minus(exprs, flat, example_start(exprs, layout, point->at[0]));
    }
    for (int k = layout.packing ? 1 : 0; k < run->count; k++) {
        const int position = run->positions[k];
        mf_expr *stride = size_from(exprs, space, run, k + 1, point);
        point->at[position] =
            space->axes[position] == 1 ? mf_index(exprs, 0) : mf_quotient(exprs, flat, stride);
        flat = mf_minus(exprs, flat, mf_times(exprs, point->at[position], stride));
    }
}

mf_expr *mf_flatten(mf_exprs *exprs, const mf_space *space, const mf_run *run, const mf_point *point)
{
    const run_layout layout = layout_of(exprs, space, run);
    mf_expr *flat = layout.packing ? example_start(exprs, layout, point->at[0]) : mf_index(exprs, 0);
    for (int k = layout.packing ? 1 : 0; k < run->count; k++) {
        mf_expr *stride = size_from(exprs, space, run, k + 1, point);
        flat = mf_plus(exprs, flat, mf_times(exprs, point->at[run->positions[k]], stride));
    }
    return flat;
}

mf_expr *mf_address(mf_exprs *exprs, const mf_shape *shape, const mf_point *point)
{
    const mf_space space = mf_space_of(shape);
    const mf_run whole = mf_run_of(0, shape->rank);
    return mf_flatten(exprs, &space, &whole, point);
}
