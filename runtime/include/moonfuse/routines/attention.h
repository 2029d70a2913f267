/* The routines of kernel/attention.h: a tile's products and its running softmax. */
#ifndef MOONFUSE_ROUTINES_ATTENTION_H
#define MOONFUSE_ROUTINES_ATTENTION_H

#include "moonfuse/kernel/attention.h"

MF_ROUTINE void mf_pack_rows(const mf_row_tile *tile, mf_tile_line *packed, mf_operand_matrix rows,
                             int64_t depth)
{
    const int64_t transposed = rows.column_stride == 1 ? depth - depth % MF_LANES : 0;
    for (int v = 0; v < tile->vectors; v++) {
        const float *first = rows.start + (tile->row + v * MF_LANES) * rows.row_stride;
        const int lanes = mf_lanes(tile->row_end - tile->row - v * MF_LANES);
        for (int row = 0; row < lanes; row++)
            for (int64_t k = 0; k < transposed; k += MF_LANES)
                packed[k + row][v] = mf_load(first + row * rows.row_stride + k, MF_LANES);
        mf_transpose_squares(&packed[0][v], MF_TILE_VECTORS, transposed, lanes);
        for (int64_t k = transposed; k < depth; k++)
            packed[k][v] = mf_load_strided(first + k * rows.column_stride, rows.row_stride, lanes);
    }
}

/* Line i of `sums` gets row i of `left` times the lines of `right`. */
MF_INLINE void mf_multiply_lines(const mf_row_tile *tile, mf_tile_line *sums, bool resumes,
                                 mf_operand_matrix left, int64_t count, mf_tile_line *right, int64_t depth)
{
    for (int64_t first = 0; first < count; first += MF_TILE_LINES) {
        const float *rows[MF_TILE_LINES];
        MF_UNROLLED
        for (int r = 0; r < MF_TILE_LINES; r++)
            rows[r] = left.start + mf_least(first + r, count - 1) * left.row_stride;
        if (tile->vectors == 1)
            mf_multiply_tile((mf_tile_shape){MF_TILE_LINES, 1, MF_TILE_VECTORS, false},
                             (mf_vec *)(sums + first), resumes, rows, left.column_stride,
                             (const float *)right, depth);
        else
            mf_multiply_tile((mf_tile_shape){MF_TILE_LINES, 2, MF_TILE_VECTORS, false},
                             (mf_vec *)(sums + first), resumes, rows, left.column_stride,
                             (const float *)right, depth);
    }
}

MF_ROUTINE void mf_multiply_keys(const mf_row_tile *tile, mf_tile_line *products, mf_tile_line *packed,
                                 mf_operand_matrix keys, int64_t depth)
{
    keys.start += tile->key * keys.row_stride;
    mf_multiply_lines(tile, products, false, keys, tile->key_end - tile->key, packed, depth);
}

MF_ROUTINE void mf_mix_values(const mf_row_tile *tile, mf_tile_line *sums, mf_tile_line *weights,
                              mf_operand_matrix values, int64_t width)
{
    const mf_operand_matrix columns = {values.start + tile->key * values.row_stride, values.column_stride,
                                       values.row_stride};
    mf_multiply_lines(tile, sums, true, columns, width, weights, tile->key_end - tile->key);
}

MF_ROUTINE void mf_run_softmax(mf_row_tile *tile, mf_tile_line *scores, mf_tile_line *factors,
                               mf_tile_line *sums, int64_t width)
{
    const int64_t keys = tile->key_end - tile->key;
    for (int v = 0; v < tile->vectors; v++) {
        mf_vec peak = tile->peak[v];
        for (int64_t key = 0; key < keys; key++)
            peak = mf_blend(scores[key][v] > peak, scores[key][v], peak);
        mf_vec total = mf_splat(0.0F);
        for (int64_t key = 0; key < keys; key++) {
            const mf_vec weight = mf_exp_vec(scores[key][v] - peak);
            total += weight;
            scores[key][v] = factors ? weight * factors[key][v] : weight;
        }
        const mf_vec scale = mf_exp_vec(tile->peak[v] - peak);
        for (int64_t col = 0; col < width; col++)
            sums[col][v] *= scale;
        tile->peak[v] = peak;
        tile->total[v] = tile->total[v] * scale + total;
    }
}

MF_ROUTINE void mf_finish_softmax(mf_row_tile *tile, mf_tile_line *sums, int64_t width)
{
    for (int v = 0; v < tile->vectors; v++) {
        const mf_vec total = mf_blend(tile->total[v] == 0.0F, mf_splat(1.0F), tile->total[v]);
        const mf_vec scale = 1.0F / total;
        for (int64_t col = 0; col < width; col++)
            sums[col][v] *= scale;
        tile->peak[v] += mf_log_vec(total);
    }
}

MF_ROUTINE void mf_store_rows(const mf_row_tile *tile, float *result, int64_t row_stride,
                              int64_t column_stride, mf_tile_line *sums, int64_t width)
{
    const int64_t transposed = column_stride == 1 ? width - width % MF_LANES : 0;
    for (int v = 0; v < tile->vectors; v++)
        mf_transpose_squares(&sums[0][v], MF_TILE_VECTORS, transposed, MF_LANES);
    for (int64_t row = 0; row < tile->row_end - tile->row; row++) {
        float *first = result + (tile->row + row) * row_stride;
        for (int64_t col = 0; col < transposed; col += MF_LANES)
            mf_store(first + col, sums[col + row % MF_LANES][row / MF_LANES], MF_LANES);
        for (int64_t col = transposed; col < width; col++)
            first[col * column_stride] = sums[col][row / MF_LANES][row % MF_LANES];
    }
}

#endif
