/* Shapes, as the compiler and the runtime both see them.
 *
 * An axis is a width, fixed at compile time, or a count, known at run time. A ragged count has a size for
 * each row (each "example") of its parent. A shape with ragged axes starts with their one parent, and is
 * stored as a dense row-major block an example, packed end to end. */
#ifndef MOONFUSE_SHAPE_H
#define MOONFUSE_SHAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "types.h" /* by its place, since an export's header is used with no search path */

enum { MF_MAX_RANK = 8, MF_MAX_COUNTS = 16 };

/* A width if it is 0 or more. Otherwise MF_COUNT(index), which stands for that entry of a count table. */
typedef int64_t mf_axis;
#define MF_COUNT(index) (-1 - (index))

typedef struct {
    int rank;
    mf_axis axes[MF_MAX_RANK];
} mf_shape;

typedef struct {
    const char *name;
    mf_axis parent;  /* a top-level count if this one is ragged, otherwise 0 */
    int64_t typical; /* the size that cost models assume */
    bool nonempty;   /* of a ragged count: no example has the size 0 */
} mf_count;

/* The counts of one graph. All its programs have the same table. */
typedef struct {
    int count;
    mf_count items[MF_MAX_COUNTS];
} mf_counts;

/* What the counts are in one batch, by their place in the table. The arrays are borrowed. */
typedef struct {
    int64_t rows[MF_MAX_COUNTS];           /* of a top-level count */
    const int32_t *lengths[MF_MAX_COUNTS]; /* of a ragged count: one for each row of its parent */
} mf_sizes;

static inline bool mf_is_count(mf_axis axis)
{
    return axis < 0;
}

static inline int mf_count_index(mf_axis axis)
{
    return (int)(-1 - axis);
}

static inline bool mf_is_ragged(const mf_counts *counts, mf_axis axis)
{
    return mf_is_count(axis) && counts->items[mf_count_index(axis)].parent != 0;
}

bool mf_same_shape(const mf_shape *a, const mf_shape *b);
bool mf_has_count(const mf_shape *shape);
bool mf_has_ragged(const mf_counts *counts, const mf_shape *shape);

/* The size of an axis. `example` matters only if it is ragged. */
int64_t mf_axis_size(const mf_counts *counts, const mf_sizes *sizes, mf_axis axis, int64_t example);

/* The elements under one row of the first axis, and in the whole tensor. Both stop at INT64_MAX. */
int64_t mf_block_size(const mf_counts *counts, const mf_sizes *sizes, const mf_shape *shape, int64_t example);
int64_t mf_element_count(const mf_counts *counts, const mf_sizes *sizes, const mf_shape *shape);

/* The elements when every count has its typical size. */
double mf_typical_elements(const mf_counts *counts, const mf_shape *shape);

/* A type in words, such as "f32[batch, length, 50]". Returned by value: `mf_type_text(...).text`. */
typedef struct {
    char text[320];
} mf_short_text;
mf_short_text mf_type_text(const mf_counts *counts, mf_dtype dtype, const mf_shape *shape);
mf_short_text mf_axis_text(const mf_counts *counts, mf_axis axis);

#endif
