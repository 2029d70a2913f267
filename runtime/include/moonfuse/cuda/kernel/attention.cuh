/* How a block goes through attention. It takes a tile of 32 rows past the keys that they see, 64 at a time,
 * and blocks along y share the tiles. Results wider than 128 columns are cut into strips, each of which finds
 * the weights again.
 *
 * The functions are those of moonfuse/kernel/attention.h, but an array holds only one thread's part, in
 * registers. A block is 8 by 16 threads, and each has every eighth row, and every sixteenth key or quad of
 * columns. */
#ifndef MOONFUSE_CUDA_KERNEL_ATTENTION_CUH
#define MOONFUSE_CUDA_KERNEL_ATTENTION_CUH

#include "moonfuse/cuda/kernel/accumulate.cuh"
#include "moonfuse/cuda/kernel/guards.cuh"
#include "moonfuse/cuda/kernel/quad.cuh"

constexpr int MF_THREADS_DOWN = 8, MF_THREADS_ACROSS = 16, MF_OWN_ROWS = 4, MF_BLOCK_KEYS = 4;
constexpr int MF_TILE_ROWS = MF_THREADS_DOWN * MF_OWN_ROWS, MF_TILE_KEYS = MF_THREADS_ACROSS * MF_BLOCK_KEYS;
constexpr int MF_PANEL_WIDTH = MF_THREADS_ACROSS * MF_QUAD, MF_STRIP_WIDTH = 2 * MF_PANEL_WIDTH;
static_assert(MF_ATTENTION_THREADS == MF_THREADS_DOWN * MF_THREADS_ACROSS &&
              MF_ATTENTION_ROWS == MF_TILE_ROWS && MF_ATTENTION_STRIP == MF_STRIP_WIDTH);

/* A value for each of a thread's rows. */
typedef float mf_tile_line[MF_OWN_ROWS];

#define MF_ROOM_FOR(width) ((width) > MF_PANEL_WIDTH ? 2 * MF_QUAD : (width) < MF_QUAD ? (width) : MF_QUAD)

/* clang-format off */
MF_DEVICE int mf_thread_across() { return (int)(threadIdx.x % MF_THREADS_ACROSS); }
MF_DEVICE int mf_own_row(int i) { return i * MF_THREADS_DOWN + (int)(threadIdx.x / MF_THREADS_ACROSS); }
MF_DEVICE int mf_own_key(int j) { return j * MF_THREADS_ACROSS + mf_thread_across(); }
MF_DEVICE int mf_own_column(int j) { return j / MF_QUAD * MF_PANEL_WIDTH + mf_thread_across() * MF_QUAD + j % MF_QUAD; }
/* clang-format on */

struct mf_operand_matrix {
    const float *start;
    int64_t row_stride, column_stride;
};

/* Places along an axis fit in 32 bits, and these kernels have no registers to spare. */
struct mf_row_tile {
    int row, key, col; /* where the current piece starts */
    int rows, keys;
    int64_t next;
    int visible_end; /* of the keys that the current rows may see */
    int strips;
    mf_tile_line peak, total; /* of the softmax so far */
};

MF_DEVICE mf_row_tile mf_start_attention(int widest)
{
    mf_row_tile tile = {};
    tile.strips = (widest + MF_STRIP_WIDTH - 1) / MF_STRIP_WIDTH;
    return tile;
}

MF_DEVICE void mf_start_rows(mf_row_tile *tile, int64_t rows, int64_t keys)
{
    tile->rows = (int)rows;
    tile->keys = (int)keys;
    tile->next = blockIdx.y;
}

MF_DEVICE bool mf_next_rows(mf_row_tile *tile)
{
    tile->row = (int)mf_minimum<int64_t>(tile->next / tile->strips * MF_TILE_ROWS, tile->rows);
    tile->col = (int)(tile->next % tile->strips) * MF_STRIP_WIDTH;
    tile->next += gridDim.y;
    tile->key = -MF_TILE_KEYS;
    tile->visible_end = tile->keys;
#pragma unroll
    for (int i = 0; i < MF_OWN_ROWS; i++) {
        tile->peak[i] = -0x1.fffffep127F; /* not -inf, so that a masked score has weight 0 */
        tile->total[i] = 0;
    }
    return tile->row < tile->rows;
}

MF_DEVICE void mf_skip_keys_before(mf_row_tile *tile, int64_t slope, int64_t offset)
{
    const int64_t first = slope * (tile->row + (slope > 0 ? 0 : MF_TILE_ROWS - 1)) + offset;
    tile->key = (int)mf_maximum<int64_t>(mf_minimum<int64_t>(first, tile->keys) - MF_TILE_KEYS, tile->key);
}

MF_DEVICE void mf_skip_keys_after(mf_row_tile *tile, int64_t slope, int64_t offset)
{
    const int64_t last = slope * (tile->row + (slope > 0 ? MF_TILE_ROWS - 1 : 0)) + offset;
    tile->visible_end = (int)mf_minimum<int64_t>(mf_maximum<int64_t>(last + 1, 0), tile->visible_end);
}

MF_DEVICE bool mf_next_keys(mf_row_tile *tile)
{
    tile->key += MF_TILE_KEYS;
    return tile->key < tile->visible_end;
}

/* Where one of a thread's rows meets one of its keys. */
struct mf_pair {
    int row, key;
};

MF_DEVICE bool mf_has_key(const mf_row_tile *tile, int key)
{
    return tile->key + mf_own_key(key) < tile->keys;
}

/* Calls visit(row, key, pair) for each of this thread's pairs that exists. */
template <typename Visit> MF_DEVICE void mf_visit_pairs(const mf_row_tile *tile, Visit visit)
{
#pragma unroll
    for (int key = 0; key < MF_BLOCK_KEYS; key++)
#pragma unroll
        for (int row = 0; row < MF_OWN_ROWS; row++)
            if (tile->row + mf_own_row(row) < tile->rows && mf_has_key(tile, key))
                visit(tile->row + mf_own_row(row), tile->key + mf_own_key(key), mf_pair{row, key});
}

MF_DEVICE float &mf_tile_at(mf_tile_line *lines, mf_pair pair)
{
    return lines[pair.key][pair.row];
}

/* One more quad than it needs, so that neighbouring lines start in different banks. */
typedef mf_quad mf_panel_line[MF_THREADS_ACROSS + 1];

struct mf_panels {
    mf_panel_line by_row[MF_TILE_ROWS], by_key[MF_TILE_KEYS];
};

MF_DEVICE mf_panels *mf_shared_panels()
{
    __shared__ mf_panels panels;
    return &panels;
}

/* The lines from `first` on, and their columns from `column` on, with zeros past `end` and `width`. */
template <int LINES>
MF_DEVICE void mf_load_lines(mf_panel_line *panel, mf_operand_matrix matrix, int64_t first, int64_t end,
                             int column, int width)
{
    const int own = column + mf_thread_across() * MF_QUAD;
    const float *start = matrix.start + first * matrix.row_stride + own * matrix.column_stride;
    const int lines = own < width ? (int)mf_minimum<int64_t>(end - first, LINES) : 0;
    if (matrix.column_stride == 1 && (matrix.row_stride | width) % MF_QUAD == 0 &&
        (uint64_t)matrix.start % sizeof(mf_quad) == 0) {
#pragma unroll
        for (int i = 0; i < LINES / MF_THREADS_DOWN; i++)
            panel[mf_own_row(i)][mf_thread_across()] =
                mf_own_row(i) < lines ? *(const mf_quad *)(start + mf_own_row(i) * matrix.row_stride)
                                      : mf_quad{};
        return;
    }
#pragma unroll 1
    for (int line = mf_own_row(0); line < LINES; line += MF_THREADS_DOWN)
#pragma unroll
        for (int k = 0; k < MF_QUAD; k++)
            panel[line][mf_thread_across()].at[k] =
                line < lines && own + k < width ? start[line * matrix.row_stride + k * matrix.column_stride]
                                                : 0;
}

/* The dot product of each current key with each row. */
MF_DEVICE void mf_multiply_keys(const mf_row_tile *tile, mf_tile_line *products, mf_operand_matrix rows,
                                mf_operand_matrix keys, int depth)
{
    mf_panels *panels = mf_shared_panels();
#pragma unroll
    for (int at = 0; at < MF_BLOCK_KEYS * MF_OWN_ROWS; at++)
        products[at / MF_OWN_ROWS][at % MF_OWN_ROWS] = 0;
#pragma unroll 1
    for (int first = 0; first < depth; first += MF_PANEL_WIDTH) {
        mf_load_lines<MF_TILE_ROWS>(panels->by_row, rows, tile->row, tile->rows, first, depth);
        mf_load_lines<MF_TILE_KEYS>(panels->by_key, keys, tile->key, tile->keys, first, depth);
        __syncthreads();
        const int quads = (mf_minimum(depth - first, MF_PANEL_WIDTH) + MF_QUAD - 1) / MF_QUAD;
#pragma unroll 2
        for (int k = 0; k < quads; k++)
#pragma unroll
            for (int j = 0; j < MF_BLOCK_KEYS; j++)
#pragma unroll
                for (int i = 0; i < MF_OWN_ROWS; i++)
                    mf_add_dot(&products[j][i], panels->by_row[mf_own_row(i)][k],
                               panels->by_key[mf_own_key(j)][k]);
        __syncthreads();
    }
}

/* Adds to up to four columns of sums, from the weights and values that the panels hold. */
MF_DEVICE void mf_mix_panels(const mf_panels *panels, mf_tile_line *sums, int columns, int keys)
{
#pragma unroll 2
    for (int k = 0; k < (keys + MF_QUAD - 1) / MF_QUAD; k++) {
        mf_quad weights[MF_OWN_ROWS];
#pragma unroll
        for (int i = 0; i < MF_OWN_ROWS; i++)
            weights[i] = panels->by_row[mf_own_row(i)][k];
#pragma unroll
        for (int key = 0; key < MF_QUAD; key++) {
            const mf_quad values = panels->by_key[k * MF_QUAD + key][mf_thread_across()];
#pragma unroll
            for (int j = 0; j < columns; j++)
#pragma unroll
                for (int i = 0; i < MF_OWN_ROWS; i++)
                    sums[j][i] = fmaf(weights[i].at[key], values.at[j], sums[j][i]);
        }
    }
}

/* Adds the values of the current keys, by their weights. */
MF_DEVICE void mf_mix_values(const mf_row_tile *tile, mf_tile_line *sums, mf_tile_line *weights,
                             mf_operand_matrix values, int width)
{
    mf_panels *panels = mf_shared_panels();
#pragma unroll
    for (int j = 0; j < MF_BLOCK_KEYS; j++)
#pragma unroll
        for (int i = 0; i < MF_OWN_ROWS; i++)
            panels->by_row[mf_own_row(i)][mf_own_key(j) / MF_QUAD].at[mf_own_key(j) % MF_QUAD] =
                mf_has_key(tile, j) ? weights[j][i] : 0;
#pragma unroll
    for (int j = 0; j < MF_ROOM_FOR(width); j += MF_QUAD) {
        mf_load_lines<MF_TILE_KEYS>(panels->by_key, values, tile->key, tile->keys,
                                    tile->col + j * MF_THREADS_ACROSS, width);
        __syncthreads();
        mf_mix_panels(panels, sums + j, mf_minimum(width, MF_QUAD),
                      (int)mf_minimum<int64_t>(tile->keys - tile->key, MF_TILE_KEYS));
        __syncthreads();
    }
}

/* The sixteen threads that have a row are neighbouring lanes. */
template <typename Join> MF_DEVICE float mf_join_row(float x, Join join)
{
#pragma unroll
    for (int distance = MF_THREADS_ACROSS / 2; distance > 0; distance /= 2)
        x = join(x, mf_from_lane(x, distance));
    return x;
}

/* Turns scores into weights below the highest score so far, and brings the earlier sums to the same scale.
 * `factors` may be NULL. */
MF_DEVICE void mf_run_softmax(mf_row_tile *tile, mf_tile_line *scores, mf_tile_line *factors,
                              mf_tile_line *sums, int width)
{
#pragma unroll
    for (int i = 0; i < MF_OWN_ROWS; i++) {
        float peak = tile->peak[i], total = 0;
#pragma unroll
        for (int key = 0; key < MF_BLOCK_KEYS; key++)
            peak = mf_has_key(tile, key) && scores[key][i] > peak ? scores[key][i] : peak;
        peak = mf_join_row(peak, [](float a, float b) { return a > b ? a : b; });
#pragma unroll
        for (int key = 0; key < MF_BLOCK_KEYS; key++) {
            const float weight = mf_has_key(tile, key) ? expf(scores[key][i] - peak) : 0;
            total += weight;
            scores[key][i] = factors ? weight * factors[key][i] : weight;
        }
        const float scale = expf(tile->peak[i] - peak);
#pragma unroll
        for (int j = 0; j < MF_ROOM_FOR(width); j++)
            sums[j][i] *= scale;
        tile->peak[i] = peak;
        tile->total[i] = tile->total[i] * scale + mf_join_row(total, [](float a, float b) { return a + b; });
    }
}

/* Divides the sums by their softmax's total, and leaves its logarithm in `peak`. */
MF_DEVICE void mf_finish_softmax(mf_row_tile *tile, mf_tile_line *sums, int width)
{
#pragma unroll
    for (int i = 0; i < MF_OWN_ROWS; i++) {
        const float total = tile->total[i] == 0 ? 1 : tile->total[i];
#pragma unroll
        for (int j = 0; j < MF_ROOM_FOR(width); j++)
            sums[j][i] /= total;
        tile->peak[i] += logf(total);
    }
}

MF_DEVICE void mf_store_rows(const mf_row_tile *tile, float *result, int64_t row_stride,
                             int64_t column_stride, mf_tile_line *sums, int width)
{
#pragma unroll
    for (int j = 0; j < MF_ROOM_FOR(width); j++)
#pragma unroll
        for (int i = 0; i < MF_OWN_ROWS; i++) {
            const int64_t row = tile->row + mf_own_row(i), col = tile->col + mf_own_column(j);
            if (row < tile->rows && col < width)
                result[row * row_stride + col * column_stride] = sums[j][i];
        }
}

MF_DEVICE void mf_watch_sums(mf_tile_line *sums, int lines, const mf_device_step *step)
{
#pragma unroll
    for (int line = 0; line < lines; line++)
#pragma unroll
        for (int i = 0; i < MF_OWN_ROWS; i++)
            mf_watch(sums[line][i], step);
}

#endif
