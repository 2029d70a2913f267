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

MF_INLINE mf_vec *mf_packed(mf_block *block, int64_t line, int64_t col)
{
    return block->room + mf_in_panels(block, line, col, block->cut.depth + 1);
}

MF_INLINE mf_vec mf_only_live(mf_vec x, int lanes)
{
    return mf_blend(mf_live(lanes), x, mf_splat(0.0F));
}

/* Gives the right operand at a depth and a column. */
MF_INLINE void mf_pack(mf_block *block, int64_t k, int64_t col, mf_vec x, int lanes)
{
    *mf_packed(block, k - block->k, col) = mf_only_live(x, lanes);
}

/* The same for an operand that runs along the depth. mf_transpose_panels must follow. */
MF_INLINE void mf_pack_transposed(mf_block *block, int64_t k, int64_t col, mf_vec x, int lanes)
{
    const int64_t lane = (int64_t)((uint64_t)(col - block->col) % MF_LANES);
    *mf_packed(block, k - block->k + lane, col) = mf_only_live(x, lanes);
}

/* Both again in bfloat16, where a line holds an even step of the depth and the odd one after it. Steps
 * must be given in order. */
MF_INLINE void mf_pack_pairs(mf_block *block, int64_t k, int64_t col, mf_vec x, int lanes)
{
    const uint64_t step = (uint64_t)(k - block->k);
    const mf_uvec bits = __builtin_convertvector(mf_round_to_bfloat16(mf_only_live(x, lanes)), mf_uvec);
    mf_vec *line = mf_packed(block, (int64_t)(step / 2), col);
    *line = (mf_vec)(step % 2 ? (mf_uvec)*line | bits << 16 : bits);
}

MF_INLINE void mf_pack_pairs_transposed(mf_block *block, int64_t k, int64_t col, mf_vec x, int lanes)
{
    const uint64_t half = (uint64_t)(k - block->k) / MF_LANES, lane = (uint64_t)(col - block->col) % MF_LANES;
    mf_bfloat16s *halves = (mf_bfloat16s *)mf_packed(block, (int64_t)(half / 2 * MF_LANES + lane), col);
    halves[half % 2] = mf_round_to_bfloat16(mf_only_live(x, lanes));
}

/* Transposes the squares that stand one under another, whose first `filled` vectors have been given. */
MF_SHARED_CODE void mf_transpose_squares(mf_vec *squares, int stride, int64_t depth, int filled)
{
    for (int64_t k = 0; k < depth; k += MF_LANES) {
        for (int spare = filled; spare < MF_LANES; spare++)
            squares[(k + spare) * stride] = mf_splat(0.0F);
        mf_transpose_square(squares + k * stride, stride);
    }
}

MF_INLINE int64_t mf_current_lines(const mf_block *block)
{
    return mf_lines_of(block->k_end - block->k, block->shape.paired);
}

MF_SHARED_CODE void mf_transpose_panels(mf_block *block)
{
    for (int64_t col = block->col; col < block->col_end; col += MF_LANES)
        mf_transpose_squares(mf_packed(block, 0, col), MF_PANEL_VECTORS, mf_current_lines(block),
                             mf_lanes(block->col_end - col));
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
    const int64_t depth = mf_current_lines(block);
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
MF_SHARED_CODE void mf_copy_left(mf_block *block, mf_operand_matrix left, int64_t rows, bool paired)
{
    enum { AHEAD = 6 };
    const int64_t depth = block->k_end - block->k, steps = paired ? 2 : 1;
    float *line = block->left_copy;
    for (int64_t k = 0; k < depth; k += steps, line += MF_COPY_STRIDE)
        for (int64_t row = 0; row < rows; row += MF_LANES) {
            const int lanes = mf_lanes(rows - row);
            for (int64_t next = k + AHEAD; next < k + AHEAD + steps; next++)
                __builtin_prefetch(left.start + row * left.row_stride +
                                   mf_least(next, depth - 1) * left.column_stride);
            mf_vec x = mf_load_down(left, row, k, lanes);
            if (paired)
                x = mf_pair(x, k + 1 < depth ? mf_load_down(left, row, k + 1, lanes) : mf_splat(0.0F));
            mf_store(line + row, x, MF_LANES);
        }
}

enum { MF_ROUNDED_ROW_FLOATS = MF_DEEPEST_BLOCK + MF_LANES };
_Static_assert(MF_MOST_TILE_ROWS *MF_ROUNDED_ROW_FLOATS <= MF_COPIED_LINES * MF_COPY_STRIDE,
               "a tile's rounded rows must fit");

MF_SHARED_CODE const float *mf_round_row(mf_block *block, const float *row, int place)
{
    const int64_t depth = block->k_end - block->k;
    float *pairs = block->left_copy + place * MF_ROUNDED_ROW_FLOATS;
    mf_bfloat16s *rounded = (mf_bfloat16s *)pairs;
    int64_t k = 0;
    for (; k + MF_LANES <= depth; k += MF_LANES)
        *rounded++ = mf_round_to_bfloat16(mf_load(row + k, MF_LANES));
    *rounded = mf_round_to_bfloat16(mf_load(row + k, (int)(depth - k)));
    return pairs;
}

/* `left` starts at the first of `rows`. A tile that overhangs repeats the last one. */
MF_INLINE void mf_multiply_rows(mf_block *block, mf_tiling tiling, mf_range rows, mf_operand_matrix left)
{
    for (int64_t row = rows.first; row < rows.end; row += tiling.rows) {
        const float *starts[MF_MOST_TILE_ROWS];
        MF_UNROLLED
        for (int r = 0; r < tiling.rows; r++) {
            starts[r] = left.start + (mf_least(row + r, rows.end - 1) - rows.first) * left.row_stride;
            if (tiling.paired && !tiling.copies_left)
                starts[r] = mf_round_row(block, starts[r], r);
        }
        mf_multiply_across(block, tiling, row, starts);
    }
}

/* Adds the block's piece of left x panels to its sums. */
MF_INLINE void mf_multiply_block(mf_block *block, mf_tiling tiling, mf_operand_matrix left)
{
    const int64_t height = block->row_end - block->row;
    const int64_t strip = tiling.copies_left ? mf_even_piece(height, MF_COPIED_ROWS, tiling.rows) : height;
    for (int64_t row = block->row; row < block->row_end; row += strip) {
        const mf_range rows = {row, mf_least(row + strip, block->row_end)};
        mf_operand_matrix piece = left;
        piece.start += row * left.row_stride + block->k * left.column_stride;
        if (tiling.copies_left) {
            mf_copy_left(block, piece, rows.end - rows.first, tiling.paired);
            piece = (mf_operand_matrix){block->left_copy, 1, MF_COPY_STRIDE};
        }
        mf_multiply_rows(block, tiling, rows, piece);
    }
}

#endif
