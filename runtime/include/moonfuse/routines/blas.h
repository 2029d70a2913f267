/* The routine of kernel/blas.h: a call of OpenBLAS. */
#ifndef MOONFUSE_ROUTINES_BLAS_H
#define MOONFUSE_ROUTINES_BLAS_H

#include "moonfuse/kernel/blas.h"
#include "moonfuse/kernel/guards.h"

static inline bool mf_is_transposed(mf_operand_matrix matrix, int64_t columns)
{
    return columns > 1 && matrix.column_stride != 1;
}

/* BLAS wants at least a whole row here, even where there is no second row. */
static inline int mf_leading_size(mf_operand_matrix matrix, int64_t rows, int64_t columns)
{
    const bool transposed = mf_is_transposed(matrix, columns);
    const int64_t stride = transposed ? matrix.column_stride : matrix.row_stride;
    const int64_t least = transposed ? rows : columns;
    return (int)(stride > least ? stride : least > 0 ? least : 1);
}

MF_ROUTINE void mf_blas_multiply(mf_rectangle share, int64_t depth, mf_operand_matrix left,
                                 mf_operand_matrix right, float *result, int64_t result_stride, bool watched,
                                 mf_step *step)
{
    const int64_t rows = share.rows.end - share.rows.first;
    const int64_t columns = share.columns.end - share.columns.first;
    if (rows == 0 || columns == 0)
        return;
    left.start += share.rows.first * left.row_stride;
    right.start += share.columns.first * right.column_stride;
    result += share.rows.first * result_stride + share.columns.first;
    step->blas(&(mf_blas_product){
        .rows = (int)rows,
        .columns = (int)columns,
        .depth = (int)depth,
        .left = left.start,
        .right = right.start,
        .result = result,
        .left_stride = mf_leading_size(left, rows, depth),
        .right_stride = mf_leading_size(right, depth, columns),
        .result_stride = (int)(result_stride > columns ? result_stride : columns),
        .left_is_transposed = mf_is_transposed(left, depth),
        .right_is_transposed = mf_is_transposed(right, columns),
    });
    for (int64_t row = 0; watched && row < rows; row++)
        for (int64_t col = 0; col < columns; col += MF_LANES) {
            const int lanes = mf_lanes(columns - col);
            mf_watch_lanes(mf_load(result + row * result_stride + col, lanes), lanes, step);
        }
}

#endif
