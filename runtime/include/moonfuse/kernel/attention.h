/* How a thread goes through attention. It takes a tile of two vectors of rows past the keys that they see, a
 * block at a time. Rows always lie along the lanes, so a running softmax needs no work across lanes, and the
 * keys and values are read where they lie. Threads take tiles in turn, which shares them evenly however
 * ragged the examples are. */
#ifndef MOONFUSE_KERNEL_ATTENTION_H
#define MOONFUSE_KERNEL_ATTENTION_H

#include <float.h>

#include "moonfuse/kernel/guards.h"
#include "moonfuse/kernel/maths.h"
#include "moonfuse/kernel/product.h"

enum {
    MF_TILE_VECTORS = 2, /* of rows: the narrowest tile in which each load of a key serves two multiplies */
    MF_TILE_LINES = MF_LANES == 8 ? 6 : 8, /* with which a tile's sums fit in the registers */
    MF_BLOCK_KEYS = 96,                    /* a multiple of both, whose scores stay in L1 */
};

/* A value for each of a tile's rows. */
typedef mf_vec mf_tile_line[MF_TILE_VECTORS];

/* The lines to declare for `count` sums, since the last register tile may overhang. */
#define MF_ROOM_FOR(count) (((count) + MF_TILE_LINES - 1) / MF_TILE_LINES * MF_TILE_LINES)

typedef struct {
    int64_t row, row_end, key, key_end; /* the current piece */
    int vectors;                        /* that its rows fill */
    int64_t rows, keys;
    int64_t visible_end; /* of the keys that the current rows may see */
    mf_team team;
    int64_t to_skip;          /* the tiles that are other threads', before this one's next */
    mf_tile_line peak, total; /* of the softmax so far */
} mf_row_tile;

static inline mf_row_tile mf_start_attention(const mf_step *step)
{
    return (mf_row_tile){.team = mf_whole_team(step), .to_skip = step->member};
}

static inline void mf_start_rows(mf_row_tile *tile, int64_t rows, int64_t keys)
{
    tile->rows = rows;
    tile->keys = keys;
    tile->row_end = 0;
}

static inline bool mf_next_rows(mf_row_tile *tile)
{
    const int64_t height = MF_TILE_VECTORS * MF_LANES;
    const int64_t remaining = mf_pieces(tile->rows - tile->row_end, height);
    if (remaining <= tile->to_skip) {
        tile->to_skip -= remaining;
        return false;
    }
    tile->row = tile->row_end + tile->to_skip * height;
    tile->row_end = mf_least(tile->row + height, tile->rows);
    tile->vectors = (int)mf_pieces(tile->row_end - tile->row, MF_LANES);
    tile->to_skip = tile->team.size - 1;
    tile->key_end = 0;
    tile->visible_end = tile->keys;
    for (int v = 0; v < MF_TILE_VECTORS; v++) {
        tile->peak[v] = mf_splat(-FLT_MAX); /* not -inf, so that a masked score has weight 0 */
        tile->total[v] = mf_splat(0.0F);
    }
    return true;
}

/* These pass over the keys that lie before, or after, slope * row + offset for all the current rows. */
static inline void mf_skip_keys_before(mf_row_tile *tile, int64_t slope, int64_t offset)
{
    const int64_t first = slope * (slope > 0 ? tile->row : tile->row_end - 1) + offset;
    tile->key_end = first > tile->key_end ? first : tile->key_end;
}

static inline void mf_skip_keys_after(mf_row_tile *tile, int64_t slope, int64_t offset)
{
    const int64_t last = slope * (slope > 0 ? tile->row_end - 1 : tile->row) + offset;
    tile->visible_end = mf_least(last + 1, tile->visible_end);
}

static inline bool mf_next_keys(mf_row_tile *tile)
{
    tile->key = tile->key_end;
    tile->key_end = mf_least(tile->key + MF_BLOCK_KEYS, tile->visible_end);
    return tile->key < tile->key_end;
}

MF_INLINE mf_vec mf_tile_at(const mf_row_tile *tile, mf_tile_line *lines, int64_t row, int64_t key)
{
    return lines[key - tile->key][(uint64_t)(row - tile->row) / MF_LANES];
}

MF_INLINE void mf_put_in_tile(const mf_row_tile *tile, mf_tile_line *lines, int64_t row, int64_t key,
                              mf_vec x, int lanes)
{
    lines[key - tile->key][(uint64_t)(row - tile->row) / MF_LANES] = mf_only_live(x, lanes);
}

/* Transposes the tile's rows of a matrix, so that each of its columns becomes a line. */
MF_ROUTINE void mf_pack_rows(const mf_row_tile *tile, mf_tile_line *packed, mf_operand_matrix rows,
                             int64_t depth);

/* The dot product of each current key with each packed row. */
MF_ROUTINE void mf_multiply_keys(const mf_row_tile *tile, mf_tile_line *products, mf_tile_line *packed,
                                 mf_operand_matrix keys, int64_t depth);

/* Adds the values of the current keys, by their weights. */
MF_ROUTINE void mf_mix_values(const mf_row_tile *tile, mf_tile_line *sums, mf_tile_line *weights,
                              mf_operand_matrix values, int64_t width);

/* Turns scores into weights below the highest score so far, and brings the earlier sums to the same scale.
 * `factors` may be NULL. */
MF_ROUTINE void mf_run_softmax(mf_row_tile *tile, mf_tile_line *scores, mf_tile_line *factors,
                               mf_tile_line *sums, int64_t width);

/* Divides the sums by their softmax's total, and leaves its logarithm in `peak`. */
MF_ROUTINE void mf_finish_softmax(mf_row_tile *tile, mf_tile_line *sums, int64_t width);

/* Spare lanes hold zeros, or else NaN only where a value that the tile's rows read is not finite. */
static inline void mf_watch_sums(mf_tile_line *sums, int64_t lines, mf_step *step)
{
    for (int64_t line = 0; line < lines; line++)
        for (int v = 0; v < MF_TILE_VECTORS; v++)
            mf_watch_lanes(sums[line][v], MF_LANES, step);
}

/* The reverse of mf_pack_rows. It overwrites the sums as it transposes them. */
MF_ROUTINE void mf_store_rows(const mf_row_tile *tile, float *result, int64_t row_stride,
                              int64_t column_stride, mf_tile_line *sums, int64_t width);

#endif
