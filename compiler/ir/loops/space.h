/* Between coordinates and flat positions, as index expressions: the packed layout, in both directions. */
#ifndef MF_IR_LOOPS_SPACE_H
#define MF_IR_LOOPS_SPACE_H

#include "ir/loops/expr.h"

/* The axes that a computation ranges over. As in a shape, the parent of any ragged ones comes first. */
typedef struct {
    int rank;
    mf_axis axes[MF_MAX_LABELS];
} mf_space;

/* A coordinate for each axis of a shape or a space. */
typedef struct {
    mf_expr *at[MF_MAX_LABELS];
} mf_point;

/* Some positions of a space that one loop runs through, the last fastest. */
typedef struct {
    int count;
    int positions[MF_MAX_LABELS];
} mf_run;

mf_space mf_space_of(const mf_shape *shape);
mf_run mf_run_of(int first, int end);

/* `example` matters only if the axis is ragged. */
mf_expr *mf_size_expr(mf_exprs *exprs, mf_axis axis, mf_expr *example);

/* How many iterations a run takes. If it has ragged axes but not their parent, point->at[0] names the
 * example. */
mf_expr *mf_run_extent(mf_exprs *exprs, const mf_space *space, const mf_run *run, const mf_point *point);
double mf_typical_extent(const mf_counts *counts, const mf_space *space, const mf_run *run);

/* From a flat position to the run's coordinates in `point`, and back. */
void mf_unflatten(mf_exprs *exprs, const mf_space *space, const mf_run *run, mf_expr *flat, mf_point *point);
mf_expr *mf_flatten(mf_exprs *exprs, const mf_space *space, const mf_run *run, const mf_point *point);

/* Where an element of a packed tensor is. */
mf_expr *mf_address(mf_exprs *exprs, const mf_shape *shape, const mf_point *point);

/* The parent and ragged axes that the `number` of an MF_TOTAL, MF_START or MF_OWNER stands for. */
mf_shape mf_packing_shape(const mf_counts *counts, int64_t packing);

#endif
