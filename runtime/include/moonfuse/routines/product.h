/* The routines of kernel/product.h: the micro-kernels, and the loops and copies that feed them. */
#ifndef MOONFUSE_ROUTINES_PRODUCT_H
#define MOONFUSE_ROUTINES_PRODUCT_H

#include "moonfuse/kernel/guards.h"
#include "moonfuse/kernel/product.h"

MF_ROUTINE void mf_transpose_squares(mf_vec *squares, int stride, int64_t depth, int filled)
{
    for (int64_t k = 0; k < depth; k += MF_LANES) {
        for (int spare = filled; spare < MF_LANES; spare++)
            squares[(k + spare) * stride] = mf_splat(0.0F);
        mf_transpose_square(squares + k * stride, stride);
    }
}

MF_ROUTINE void mf_transpose_panels(mf_block *block)
{
    for (int64_t col = block->col; col < block->col_end; col += MF_LANES)
        mf_transpose_squares(mf_packed(block, 0, col), block->line_vectors, mf_current_lines(block),
                             mf_lanes(block->col_end - col));
}

/* A block has only a short piece of each row of a large matrix, which ends before the processor has begun to
 * fetch ahead. So the loops that copy a row ask for the same piece of a later one. */
enum { MF_ROWS_AHEAD = 4 };

MF_INLINE void mf_pack_along_columns(mf_block *block, const float *right, int64_t k_stride, mf_dtype operands)
{
    for (int64_t k = block->k; k < block->k_end; k++)
        for (int64_t col = block->col; col < block->col_end; col += MF_LANES) {
            const int lanes = mf_lanes(block->col_end - col);
            __builtin_prefetch(right + mf_least(k + MF_ROWS_AHEAD, block->k_end - 1) * k_stride + col);
            const mf_vec x = mf_load(right + k * k_stride + col, lanes);
            if (mf_is_paired(operands))
                mf_pack_pairs(block, k, col, x, lanes);
            else
                mf_pack(block, k, col, x, lanes);
        }
}

MF_ROUTINE void mf_pack_matrix(mf_block *block, const float *right, int64_t k_stride)
{
    if (mf_is_paired(block->shape.operands))
        mf_pack_along_columns(block, right, k_stride, block->shape.operands);
    else
        mf_pack_along_columns(block, right, k_stride, MF_FLOAT);
}

MF_INLINE void mf_pack_along_depth(mf_block *block, const float *right, int64_t column_stride,
                                   mf_dtype operands)
{
    for (int64_t col = block->col; col < block->col_end; col++)
        for (int64_t k = block->k; k < block->k_end; k += MF_LANES) {
            const int lanes = mf_lanes(block->k_end - k);
            __builtin_prefetch(right + mf_least(col + MF_ROWS_AHEAD, block->col_end - 1) * column_stride + k);
            const mf_vec x = mf_load(right + col * column_stride + k, lanes);
            if (mf_is_paired(operands))
                mf_pack_pairs_transposed(block, k, col, x, lanes);
            else
                mf_pack_transposed(block, k, col, x, lanes);
        }
}

MF_ROUTINE void mf_pack_transposed_matrix(mf_block *block, const float *right, int64_t column_stride)
{
    if (mf_is_paired(block->shape.operands))
        mf_pack_along_depth(block, right, column_stride, block->shape.operands);
    else
        mf_pack_along_depth(block, right, column_stride, MF_FLOAT);
    mf_transpose_panels(block);
}

MF_ROUTINE void mf_store_sums(const mf_block *block, float *result, int64_t row_stride, mf_step *watcher)
{
    for (int64_t row = block->row; row < block->row_end; row++)
        for (int64_t col = block->col; col < block->col_end; col += MF_LANES) {
            const int lanes = mf_lanes(block->col_end - col);
            const mf_vec sum = mf_multiplied(block, row, col);
            if (watcher)
                mf_watch_lanes(sum, lanes, watcher);
            mf_store(result + row * row_stride + col, sum, lanes);
        }
}

/* The tiles that lie side by side at `row`, and share those rows of the left operand. */
MF_INLINE void mf_multiply_across(mf_tile_shape shape, mf_block *block, int64_t row, mf_range columns,
                                  mf_tile_rows left)
{
    const int64_t depth = mf_lines_of(block->k_end - block->k, shape.operands);
    mf_vec *sums = block->sums + mf_in_panels(block, row - block->row, columns.first, block->cut.rows);
    const mf_vec *panel = mf_packed(block, 0, columns.first);
    for (int64_t col = columns.first; col < columns.end; col += MF_PANEL_COLUMNS) {
        mf_multiply_tile_ahead(shape, sums, block->resumes, left, (const float *)panel, depth, NULL);
        sums += block->cut.rows * shape.stride;
        panel += block->panel_lines * shape.stride;
    }
}

MF_INLINE mf_tile_rows mf_strided_rows(const mf_block *block, const float *const *starts)
{
    return (mf_tile_rows){starts, block->shape.copies_left ? MF_COPY_STRIDE : 1, NULL};
}

#define MF_MICROKERNEL(NAME) \
    MF_ROUTINE void NAME(mf_block *block, int64_t row, mf_range columns, const float *const *left)
/* The widest tile fills its panel, and a constant stride saves it registers and instructions. */
#define MF_STRIDE_OF(VECTORS) ((VECTORS) == MF_PANEL_VECTORS ? MF_PANEL_VECTORS : block->line_vectors)
#define MF_TILES_OF(ROWS, VECTORS, OPERANDS, ...)                                                            \
    mf_multiply_across((mf_tile_shape){ROWS, VECTORS, MF_STRIDE_OF(VECTORS), OPERANDS}, block, row, columns, \
                       __VA_ARGS__)
#define MF_DEFINE_MICROKERNELS(ROWS, VECTORS)                                                               \
    MF_MICROKERNEL(mf_microkernel_##ROWS##x##VECTORS)                                                       \
    {                                                                                                       \
        MF_TILES_OF(ROWS, VECTORS, MF_FLOAT, mf_strided_rows(block, left));                                 \
    }                                                                                                       \
    MF_MICROKERNEL(mf_paired_microkernel_##ROWS##x##VECTORS){MF_FOR_PAIRED_TYPE(                            \
        block->shape.operands,                                                                              \
        MF_TILES_OF(ROWS, VECTORS, paired_type,                                                             \
                    mf_strided_rows(block, left)))} MF_MICROKERNEL(mf_patch_microkernel_##ROWS##x##VECTORS) \
    {                                                                                                       \
        MF_TILES_OF(ROWS, VECTORS, MF_FLOAT, (mf_tile_rows){left, 0, block->offsets.of_k});                 \
    }
MF_EACH_TILE(MF_DEFINE_MICROKERNELS)

MF_INLINE mf_vec mf_load_down(mf_operand_matrix left, int64_t row, int64_t k, int lanes)
{
    const float *from = left.start + row * left.row_stride + k * left.column_stride;
    return left.row_stride == 1 ? mf_load(from, lanes) : mf_load_strided(from, left.row_stride, lanes);
}

/* Where it lies, a transposed operand takes a new cache line at each depth, and often the same set. */
MF_INLINE void mf_copy_left(mf_block *block, mf_operand_matrix left, int64_t rows, mf_dtype operands)
{
    enum { AHEAD = 6 };
    const int64_t depth = block->k_end - block->k, steps = mf_is_paired(operands) ? 2 : 1;
    float *line = block->left_copy;
    for (int64_t k = 0; k < depth; k += steps, line += MF_COPY_STRIDE)
        for (int64_t row = 0; row < rows; row += MF_LANES) {
            const int lanes = mf_lanes(rows - row);
            for (int64_t next = k + AHEAD; next < k + AHEAD + steps; next++)
                __builtin_prefetch(left.start + row * left.row_stride +
                                   mf_least(next, depth - 1) * left.column_stride);
            mf_vec x = mf_load_down(left, row, k, lanes);
            if (mf_is_paired(operands))
                x = mf_pair(x, k + 1 < depth ? mf_load_down(left, row, k + 1, lanes) : mf_splat(0.0F),
                            operands);
            mf_store(line + row, x, MF_LANES);
        }
}

enum { MF_ROUNDED_ROW_FLOATS = MF_DEEPEST_BLOCK + MF_LANES };
_Static_assert(MF_MOST_TILE_ROWS *MF_ROUNDED_ROW_FLOATS <= MF_COPIED_LINES * MF_COPY_STRIDE,
               "a tile's rounded rows must fit");

/* `later` is a row of the next tile, to fetch meanwhile. */
static inline const float *mf_round_row(mf_block *block, const float *row, const float *later, int place)
{
    const int64_t depth = block->k_end - block->k;
    float *pairs = block->left_copy + place * MF_ROUNDED_ROW_FLOATS;
    mf_halves *rounded = (mf_halves *)pairs;
    int64_t k = 0;
    for (; k + MF_LANES <= depth; k += MF_LANES) {
        __builtin_prefetch(later + k, 0, 2);
        *rounded++ = mf_round_to_halves(mf_load(row + k, MF_LANES), block->shape.operands);
    }
    *rounded = mf_round_to_halves(mf_load(row + k, (int)(depth - k)), block->shape.operands);
    return pairs;
}

/* Where the columns of `kernels.last` start, which is the block's end if it has none. */
static inline int64_t mf_start_of_last(const mf_block *block, mf_microkernels kernels)
{
    const int64_t last_width = (block->col_end - block->col - 1) % MF_PANEL_COLUMNS + 1;
    const bool is_narrow = kernels.last != kernels.whole && last_width <= kernels.last_vectors * MF_LANES;
    return block->col_end - (is_narrow ? last_width : 0);
}

MF_INLINE void mf_multiply_tile_rows(mf_block *block, mf_microkernels kernels, int64_t row, int64_t split,
                                     const float *const *starts)
{
    if (block->col < split)
        kernels.whole(block, row, (mf_range){block->col, split}, starts);
    if (split < block->col_end)
        kernels.last(block, row, (mf_range){split, block->col_end}, starts);
}

/* `left` starts at the first of `rows`. A tile that overhangs repeats the last one. */
static inline void mf_multiply_rows(mf_block *block, mf_microkernels kernels, mf_range rows,
                                    mf_operand_matrix left)
{
    const int tile_rows = block->shape.tile_rows;
    const bool rounds = mf_is_paired(block->shape.operands) && !block->shape.copies_left;
    const int64_t split = mf_start_of_last(block, kernels);
    for (int64_t row = rows.first; row < rows.end; row += tile_rows) {
        const float *starts[MF_MOST_TILE_ROWS];
        MF_UNROLLED
        for (int r = 0; r < MF_MOST_TILE_ROWS; r++)
            starts[r] = left.start + (mf_least(row + r, rows.end - 1) - rows.first) * left.row_stride;
        for (int r = 0; rounds && r < tile_rows; r++) {
            const int64_t later = mf_least(row + tile_rows + r, rows.end - 1) - rows.first;
            starts[r] = mf_round_row(block, starts[r], left.start + later * left.row_stride, r);
        }
        mf_multiply_tile_rows(block, kernels, row, split, starts);
    }
}

MF_ROUTINE void mf_run_patch_microkernels(mf_block *block, mf_microkernels kernels, const float *start)
{
    const int64_t split = mf_start_of_last(block, kernels);
    for (int64_t row = block->row; row < block->row_end; row += block->shape.tile_rows) {
        const float *starts[MF_MOST_TILE_ROWS];
        MF_UNROLLED
        for (int r = 0; r < MF_MOST_TILE_ROWS; r++)
            starts[r] = start + block->offsets.of_row[mf_least(row + r, block->row_end - 1) - block->row];
        mf_multiply_tile_rows(block, kernels, row, split, starts);
    }
}

MF_ROUTINE void mf_run_microkernels(mf_block *block, mf_microkernels kernels, mf_operand_matrix left)
{
    const mf_product_shape *shape = &block->shape;
    const int64_t height = block->row_end - block->row;
    const int64_t strip =
        shape->copies_left ? mf_even_piece(height, MF_COPIED_ROWS, shape->tile_rows) : height;
    for (int64_t row = block->row; row < block->row_end; row += strip) {
        const mf_range rows = {row, mf_least(row + strip, block->row_end)};
        mf_operand_matrix piece = left;
        piece.start += row * left.row_stride + block->k * left.column_stride;
        if (shape->copies_left) {
            if (mf_is_paired(shape->operands))
                mf_copy_left(block, piece, rows.end - rows.first, block->shape.operands);
            else
                mf_copy_left(block, piece, rows.end - rows.first, MF_FLOAT);
            piece = (mf_operand_matrix){block->left_copy, 1, MF_COPY_STRIDE};
        }
        mf_multiply_rows(block, kernels, rows, piece);
    }
}

#endif
