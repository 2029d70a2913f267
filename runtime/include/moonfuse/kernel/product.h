/* Register tiles, which multiply the blocks of blocks.h. The left operand is read where it lies, unless
 * it is transposed or must be rounded. */
#ifndef MOONFUSE_KERNEL_PRODUCT_H
#define MOONFUSE_KERNEL_PRODUCT_H

#include "moonfuse/kernel/blocks.h"
#include "moonfuse/kernel/pairs.h"

enum { MF_MOST_TILE_ROWS = 8 };

/* The vector that holds a column of the block, among panels of `height` lines. */
MF_INLINE int64_t mf_in_panels(const mf_block *block, int64_t line, int64_t col, int64_t height)
{
    const uint64_t vector = (uint64_t)(col - block->col) / MF_LANES;
    return ((int64_t)(vector / MF_PANEL_VECTORS) * height + line) * block->line_vectors +
           (int64_t)(vector % MF_PANEL_VECTORS);
}

MF_INLINE mf_vec *mf_packed(mf_block *block, int64_t line, int64_t col)
{
    return block->panels + mf_in_panels(block, line, col, block->panel_lines);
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

/* Both again for a paired type, where a line holds an even step of the depth and the odd one after it. Steps
 * must be given in order. */
MF_INLINE void mf_pack_pairs(mf_block *block, int64_t k, int64_t col, mf_vec x, int lanes)
{
    const uint64_t step = (uint64_t)(k - block->k);
    const mf_uvec bits =
        __builtin_convertvector(mf_round_to_halves(mf_only_live(x, lanes), block->shape.operands), mf_uvec);
    mf_vec *line = mf_packed(block, (int64_t)(step / 2), col);
    *line = (mf_vec)(step % 2 ? (mf_uvec)*line | bits << 16 : bits);
}

MF_INLINE void mf_pack_pairs_transposed(mf_block *block, int64_t k, int64_t col, mf_vec x, int lanes)
{
    const uint64_t half = (uint64_t)(k - block->k) / MF_LANES, lane = (uint64_t)(col - block->col) % MF_LANES;
    mf_halves *halves = (mf_halves *)mf_packed(block, (int64_t)(half / 2 * MF_LANES + lane), col);
    halves[half % 2] = mf_round_to_halves(mf_only_live(x, lanes), block->shape.operands);
}

/* Transposes the squares that stand one under another, whose first `filled` vectors have been given. */
MF_ROUTINE void mf_transpose_squares(mf_vec *squares, int stride, int64_t depth, int filled);

MF_INLINE int64_t mf_current_lines(const mf_block *block)
{
    return mf_lines_of(block->k_end - block->k, block->shape.operands);
}

MF_ROUTINE void mf_transpose_panels(mf_block *block);

MF_INLINE mf_vec mf_multiplied(const mf_block *block, int64_t row, int64_t col)
{
    return block->sums[mf_in_panels(block, row - block->row, col, block->cut.rows)];
}

/* Most right operands are plain matrices, and many results are stored as they are, so these loops need not be
 * generated. Each goes through the current block. The matrix has a stride of 1 along its other axis. */
MF_ROUTINE void mf_pack_matrix(mf_block *block, const float *right, int64_t k_stride);
MF_ROUTINE void mf_pack_transposed_matrix(mf_block *block, const float *right, int64_t column_stride);

/* If `watcher` is not NULL, a sum that is not finite is a fault of that step. */
MF_ROUTINE void mf_store_sums(const mf_block *block, float *result, int64_t row_stride, mf_step *watcher);

#define MF_UNROLLED _Pragma("GCC unroll 8")

/* A step of AVX2's tile is only six cycles, in which the loop's own instructions cost 8% on a Zen 3. */
#if MF_LANES == 8
#define MF_DEPTH_UNROLLED _Pragma("GCC unroll 4")
#else
#define MF_DEPTH_UNROLLED
#endif

/* One stride is 1, or belongs to an axis of one element, if a library is to take it. */
typedef struct {
    const float *start;
    int64_t row_stride, column_stride;
} mf_operand_matrix;

typedef struct {
    int rows, vectors;
    int stride; /* in vectors, between the rows of its sums and of its panel */
    mf_dtype operands;
} mf_tile_shape;

/* Memory to bring into L2 while a tile is multiplied, a little at each step of the depth. */
typedef struct {
    const char *next;
    int64_t step_bytes;
} mf_prefetch;

/* A tile's rows of the left operand. Step k of the depth lies k_offsets[k], or else k * k_stride, into each.
 */
typedef struct {
    const float *const *starts;
    int64_t k_stride;
    const int64_t *k_offsets; /* or NULL */
} mf_tile_rows;

/* One tile. With a constant shape the loops over it unroll, and `tile` is all registers. `prefetch` may be
 * NULL. */
MF_INLINE void mf_multiply_tile_ahead(mf_tile_shape shape, mf_vec *sums, bool resumes, mf_tile_rows left,
                                      const float *panel, int64_t depth, const mf_prefetch *prefetch)
{
    const char *ahead = prefetch ? prefetch->next : NULL;
    const int64_t ahead_bytes = prefetch ? prefetch->step_bytes : 0;
    const int rows = shape.rows;
    const int vectors = shape.vectors;
    mf_vec tile[MF_MOST_TILE_ROWS][MF_PANEL_VECTORS];
    MF_UNROLLED
    for (int r = 0; r < rows; r++) {
        MF_UNROLLED
        for (int v = 0; v < vectors; v++)
            tile[r][v] = resumes ? sums[r * shape.stride + v] : mf_splat(0.0F);
    }
    MF_DEPTH_UNROLLED
    for (int64_t k = 0; k < depth; k++, panel += shape.stride * MF_LANES) {
        if (prefetch) {
            __builtin_prefetch(ahead, 0, 2);
            ahead += ahead_bytes;
        }
        const int64_t at = left.k_offsets ? left.k_offsets[k] : k * left.k_stride;
        MF_UNROLLED
        for (int r = 0; r < rows; r++) {
            const mf_vec factor = mf_splat(left.starts[r][at]);
            MF_UNROLLED
            for (int v = 0; v < vectors; v++) {
                const mf_vec line = mf_load(panel + v * MF_LANES, MF_LANES);
                tile[r][v] = mf_add_products(factor, line, tile[r][v], shape.operands);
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

MF_INLINE void mf_multiply_tile(mf_tile_shape shape, mf_vec *sums, bool resumes, const float *const *left,
                                int64_t k_stride, const float *panel, int64_t depth)
{
    mf_multiply_tile_ahead(shape, sums, resumes, (mf_tile_rows){left, k_stride, NULL}, panel, depth, NULL);
}

/* A micro-kernel multiplies one tile's rows of the left operand by the panels of some columns. `left` has a
 * pointer for each row. */
typedef void mf_microkernel(mf_block *block, int64_t row, mf_range columns, const float *const *left);

/* F(rows, vectors) for each shape of tile that has micro-kernels. */
#define MF_EACH_HEIGHT(F, VECTORS) F(4, VECTORS) F(5, VECTORS) F(6, VECTORS)
#if MF_LANES == 8
#define MF_EACH_TILE(F) MF_EACH_HEIGHT(F, 1) F(8, 1) MF_EACH_HEIGHT(F, 2)
#else
#define MF_EACH_TILE(F)  \
    MF_EACH_HEIGHT(F, 1) \
    F(8, 1) MF_EACH_HEIGHT(F, 2) F(8, 2) MF_EACH_HEIGHT(F, 3) F(8, 3) MF_EACH_HEIGHT(F, 4)
#endif

#define MF_DECLARE_MICROKERNELS(ROWS, VECTORS)                                                             \
    MF_ROUTINE mf_microkernel mf_microkernel_##ROWS##x##VECTORS, mf_paired_microkernel_##ROWS##x##VECTORS, \
        mf_patch_microkernel_##ROWS##x##VECTORS;
MF_EACH_TILE(MF_DECLARE_MICROKERNELS)

typedef enum { MF_OF_FLOATS, MF_OF_PAIRS, MF_OF_PATCHES, MF_MICROKERNEL_KINDS } mf_microkernel_kind;

/* Its arguments are constants, so a self-contained file compiles only the micro-kernels that it uses. */
MF_INLINE mf_microkernel *mf_microkernel_for(int rows, int vectors, mf_microkernel_kind kind)
{
#define MF_MICROKERNEL_ROW(ROWS, VECTORS)                                                           \
    [ROWS][VECTORS] = {mf_microkernel_##ROWS##x##VECTORS, mf_paired_microkernel_##ROWS##x##VECTORS, \
                       mf_patch_microkernel_##ROWS##x##VECTORS},
    static mf_microkernel *const table[MF_MOST_TILE_ROWS + 1][MF_PANEL_VECTORS + 1][MF_MICROKERNEL_KINDS] = {
        MF_EACH_TILE(MF_MICROKERNEL_ROW)};
    return table[rows][vectors][kind];
}

/* `last` takes the block's last panel, if that has no more than `last_vectors`. */
typedef struct {
    mf_microkernel *whole, *last;
    int last_vectors;
} mf_microkernels;

MF_ROUTINE void mf_run_microkernels(mf_block *block, mf_microkernels kernels, mf_operand_matrix left);

MF_ROUTINE void mf_run_patch_microkernels(mf_block *block, mf_microkernels kernels, const float *start);

/* A product's tiles. If its width is known, the last panel may have a narrower one. */
typedef struct {
    int rows, vectors, last_vectors;
    bool copies_left;
    mf_dtype operands;
} mf_tiling;

MF_INLINE mf_microkernels mf_microkernels_for(mf_tiling tiling, mf_microkernel_kind kind)
{
    return (mf_microkernels){mf_microkernel_for(tiling.rows, tiling.vectors, kind),
                             mf_microkernel_for(tiling.rows, tiling.last_vectors, kind), tiling.last_vectors};
}

/* Adds the block's piece of left x panels to its sums. */
MF_INLINE void mf_multiply_block(mf_block *block, mf_tiling tiling, mf_operand_matrix left)
{
    mf_run_microkernels(
        block, mf_microkernels_for(tiling, mf_is_paired(tiling.operands) ? MF_OF_PAIRS : MF_OF_FLOATS), left);
}

/* The same where the left operand is start[offsets.of_row[row] + offsets.of_k[k]], counting from the block's
 * first row and step. That is how a convolution's patches lie in its padded input. */
MF_INLINE void mf_multiply_patches(mf_block *block, mf_tiling tiling, const float *start)
{
    mf_run_patch_microkernels(block, mf_microkernels_for(tiling, MF_OF_PATCHES), start);
}

#endif
