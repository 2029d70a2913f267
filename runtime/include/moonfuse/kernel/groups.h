/* Grouped products, in which each row has its own matrix out of a few, as a token has its expert's weights.
 *
 * A thread takes one group at a time. It lists the rows that belong to that group, and multiplies them where
 * they lie, as product.h does patches. So nothing is sorted or copied, and the sums keep the order of the
 * rows. */
#ifndef MOONFUSE_KERNEL_GROUPS_H
#define MOONFUSE_KERNEL_GROUPS_H

#include "moonfuse/kernel/product.h"

typedef struct {
    const int32_t *of_row; /* each below `count` */
    int64_t rows, count;
    int64_t depth, columns; /* of each group's matrix */
    bool is_watched;        /* a result that is not finite is a fault */
} mf_groups;

/* result[row] = left[row] x matrices[the row's group], which are stored as [depth, columns] or else
 * transposed. */
MF_ROUTINE void mf_multiply_groups(float *result, const float *left, const float *matrices, bool transposed,
                                   mf_groups groups, mf_step *step);

/* matrices[group] = the sum over its rows of the outer product of left[row] and right[row]. */
MF_ROUTINE void mf_sum_groups(float *matrices, const float *left, const float *right, mf_groups groups,
                              mf_step *step);

#endif
