/* Register tiles, which multiply the blocks of blocks.h. The left operand is read where it lies, unless
 * it is transposed or must be rounded. */
#ifndef MOONFUSE_KERNEL_PRODUCT_H
#define MOONFUSE_KERNEL_PRODUCT_H

#include "moonfuse/kernel/bfloat16.h"
#include "moonfuse/kernel/blocks.h"

enum { MF_MOST_TILE_ROWS = 8 };

/* The vector that holds a column of the block, among panels of `height` lines. */
MF_INLINE int64_t mf_in_panels(const mf_block *block, int64_t line, int64_t col, int64_t height)
{
    const uint64_t vector = (uint64_t)(col - block->col) / MF_LANES;
    return ((int64_t)(vector / MF_PANEL_VECTORS) * height + line) * MF_PANEL_VECTORS +
           (int64_t)(vector % MF_PANEL_VECTORS);
}

/* Panels have a spare line, or they might all start in the same set of the cache. */
MF_INLINE mf_vec *mf_packed(mf_block *block, int64_t line, int64_t col)
{
    return block->panels + mf_in_panels(block, line, col, block->cut.depth + 1);
}

/* Gives the right operand at a depth and a column. */
MF_INLINE void mf_pack(mf_block *block, int64_t k, int64_t col, mf_vec x, int lanes)
{
    *mf_packed(block, k - block->k, col) = mf_blend(mf_live(lanes), x, mf_splat(0.0F));
}

/* The same for an operand that runs along the depth. mf_turn_panels must follow. */
MF_INLINE void mf_pack_turned(mf_block *block, int64_t k, int64_t col, mf_vec x)
{
    const int64_t lane = (int64_t)((uint64_t)(col - block->col) % MF_LANES);
    *mf_packed(block, k - block->k + lane, col) = x;
}

/* Transposes the squares that stand one under another, whose first `filled` vectors have been given. */
MF_SHARED_CODE void mf_turn_squares(mf_vec *squares, int stride, int64_t depth, int filled)
{
    for (int64_t k = 0; k < depth; k += MF_LANES) {
        for (int spare = filled; spare < MF_LANES; spare++)
            squares[(k + spare) * stride] = mf_splat(0.0F);
        mf_transpose_square(squares + k * stride, stride);
    }
}

MF_SHARED_CODE void mf_turn_panels(mf_block *block)
{
    for (int64_t col = block->col; col < block->col_end; col += MF_LANES)
        mf_turn_squares(mf_packed(block, 0, col), MF_PANEL_VECTORS, block->k_end - block->k,
                        mf_lanes(block->col_end - col));
}

/* In bfloat16, each line of the first half of the depth is paired with one of the second. */
static inline int64_t mf_paired_depth(const mf_block *block)
{
    return mf_pieces(block->k_end - block->k, 2);
}

MF_SHARED_CODE void mf_pair_panels(mf_block *block)
{
    const int64_t half = mf_paired_depth(block), rest = block->k_end - block->k - half;
    for (int64_t col = block->col; col < block->col_end; col += MF_LANES) {
        mf_vec *lines = mf_packed(block, 0, col);
        for (int64_t k = 0; k < half; k++)
            lines[k * MF_PANEL_VECTORS] =
                mf_pair(lines[k * MF_PANEL_VECTORS],
                        k < rest ? lines[(k + half) * MF_PANEL_VECTORS] : mf_splat(0.0F));
    }
}

MF_INLINE mf_vec mf_multiplied(const mf_block *block, int64_t row, int64_t col)
{
    return block->sums[mf_in_panels(block, row - block->row, col, block->cut.rows)];
}

#define MF_UNROLLED _Pragma("GCC unroll 8")

/* One stride is 1, or belongs to an axis of one element, if a library is to take it. */
typedef struct {
    const float *start;
    int64_t row_stride, column_stride;
} mf_operand_matrix;

typedef struct {
    int rows, vectors;
    int stride;  /* in vectors, between the rows of its sums and of its panel */
    bool paired; /* each element of an operand is two bfloat16s */
} mf_tile_shape;

/* One tile. With a constant shape the loops over it unroll, and `tile` is all registers. */
MF_INLINE void mf_multiply_tile(mf_tile_shape shape, mf_vec *sums, bool resumes, const float *const *left,
                                int64_t k_stride, const float *panel, int64_t depth)
{
    const int rows = shape.rows;
    const int vectors = shape.vectors;
    mf_vec tile[MF_MOST_TILE_ROWS][MF_PANEL_VECTORS];
    MF_UNROLLED
    for (int r = 0; r < rows; r++) {
        MF_UNROLLED
        for (int v = 0; v < vectors; v++)
            tile[r][v] = resumes ? sums[r * shape.stride + v] : mf_splat(0.0F);
    }
    for (int64_t k = 0; k < depth; k++, panel += shape.stride * MF_LANES) {
        MF_UNROLLED
        for (int r = 0; r < rows; r++) {
            const mf_vec factor = mf_splat(left[r][k * k_stride]);
            MF_UNROLLED
            for (int v = 0; v < vectors; v++) {
                const mf_vec line = mf_load(panel + v * MF_LANES, MF_LANES);
                tile[r][v] = shape.paired ? mf_add_pair_products(factor, line, tile[r][v])
                                          : mf_fma(factor, line, tile[r][v]);
            }
        }
    }
    MF_UNROLLED
    for (int r = 0; r < rows; r++) {
        MF_UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[r * shape.stride + v] = tile[r][v];
    }
}

/* A product's tiles. If its width is known, the last panel may have a narrower one. */
typedef struct {
    int rows, vectors, last_vectors;
    bool copies_left, paired;
} mf_tiling;

/* The tiles that lie side by side at `row`, and share those rows of the left operand. */
MF_INLINE void mf_multiply_across(mf_block *block, mf_tiling tiling, int64_t row, const float *const *left)
{
    const int64_t depth = tiling.paired ? mf_paired_depth(block) : block->k_end - block->k;
    const int64_t k_stride = tiling.copies_left ? MF_COPY_STRIDE : 1;
    const mf_tile_shape whole = {tiling.rows, tiling.vectors, MF_PANEL_VECTORS, tiling.paired};
    const mf_tile_shape last = {tiling.rows, tiling.last_vectors, MF_PANEL_VECTORS, tiling.paired};
    for (int64_t col = block->col; col < block->col_end; col += MF_PANEL_COLUMNS) {
        mf_vec *sums = block->sums + mf_in_panels(block, row - block->row, col, block->cut.rows);
        const float *panel = (const float *)mf_packed(block, 0, col);
        if (last.vectors == whole.vectors || block->col_end - col > last.vectors * MF_LANES)
            mf_multiply_tile(whole, sums, block->resumes, left, k_stride, panel, depth);
        else
            mf_multiply_tile(last, sums, block->resumes, left, k_stride, panel, depth);
    }
}

MF_INLINE mf_vec mf_load_down(mf_operand_matrix left, int64_t row, int64_t k, int lanes)
{
    const float *from = left.start + row * left.row_stride + k * left.column_stride;
    return left.row_stride == 1 ? mf_load(from, lanes) : mf_load_strided(from, left.row_stride, lanes);
}

/* Where it lies, a transposed operand takes a new cache line at each depth, and often the same set. */
MF_SHARED_CODE void mf_copy_left(mf_block *block, mf_operand_matrix left, bool paired)
{
    enum { AHEAD = 6 };
    const int64_t depth = block->k_end - block->k, lines = paired ? mf_paired_depth(block) : depth;
    const int64_t rows = block->row_end - block->row;
    for (int64_t k = 0; k < lines; k++)
        for (int64_t row = 0; row < rows; row += MF_LANES) {
            const int lanes = mf_lanes(rows - row);
            __builtin_prefetch(left.start + row * left.row_stride +
                               mf_least(k + AHEAD, depth - 1) * left.column_stride);
            mf_vec x = mf_load_down(left, row, k, lanes);
            if (paired)
                x = mf_pair(x,
                            k + lines < depth ? mf_load_down(left, row, k + lines, lanes) : mf_splat(0.0F));
            mf_store(block->left_copy + k * MF_COPY_STRIDE + row, x, MF_LANES);
        }
}

MF_SHARED_CODE const float *mf_pair_row(mf_block *block, const float *row, int place)
{
    const int64_t half = mf_paired_depth(block), rest = block->k_end - block->k - half;
    float *pairs = block->left_copy + place * (MF_DEEPEST_BLOCK / 2 + MF_LANES);
    for (int64_t k = 0; k < half; k += MF_LANES)
        mf_store(pairs + k,
                 mf_pair(mf_load(row + k, mf_lanes(half - k)), mf_load(row + half + k, mf_lanes(rest - k))),
                 MF_LANES);
    return pairs;
}

/* Adds the block's piece of left x panels to its sums. A tile that overhangs repeats the last row. */
MF_INLINE void mf_multiply_block(mf_block *block, mf_tiling tiling, mf_operand_matrix left)
{
    left.start += block->row * left.row_stride + block->k * left.column_stride;
    if (tiling.copies_left) {
        mf_copy_left(block, left, tiling.paired);
        left = (mf_operand_matrix){block->left_copy, 1, MF_COPY_STRIDE};
    }
    for (int64_t row = block->row; row < block->row_end; row += tiling.rows) {
        const float *rows[MF_MOST_TILE_ROWS];
        MF_UNROLLED
        for (int r = 0; r < tiling.rows; r++) {
            rows[r] = left.start + (mf_least(row + r, block->row_end - 1) - block->row) * left.row_stride;
            if (tiling.paired && !tiling.copies_left)
                rows[r] = mf_pair_row(block, rows[r], r);
        }
        mf_multiply_across(block, tiling, row, rows);
    }
}

#endif
