/* The routine of kernel/scan.h: the product of one step. */
#ifndef MOONFUSE_ROUTINES_SCAN_H
#define MOONFUSE_ROUTINES_SCAN_H

#include "moonfuse/kernel/scan.h"

MF_INLINE float *mf_row_of(mf_step_rows rows, const mf_sequence *sequence)
{
    return rows.start + (rows.is_local ? sequence->slot : sequence->row) * rows.width;
}

MF_INLINE void mf_multiply_step_tile(int rows, float *const *result, int64_t col, const float *const *left,
                                     const float *panel, int64_t depth)
{
    mf_vec sums[MF_STEP_TILE_ROWS * MF_PANEL_VECTORS];
    mf_multiply_tile((mf_tile_shape){rows, MF_PANEL_VECTORS, MF_PANEL_VECTORS, false}, sums, false, left, 1,
                     panel, depth);
    MF_UNROLLED
    for (int r = 0; r < rows; r++) {
        MF_UNROLLED
        for (int v = 0; v < MF_PANEL_VECTORS; v++)
            mf_store(result[r] + col + v * MF_LANES, sums[r * MF_PANEL_VECTORS + v], MF_LANES);
    }
}

MF_ROUTINE void mf_multiply_step(const mf_scan *scan, mf_step_rows result, mf_step_rows left,
                                 const float *weights)
{
    const float *from[MF_MOST_SLOTS];
    float *to[MF_MOST_SLOTS];
    for (int at = 0; at < scan->count; at++) {
        from[at] = mf_row_of(left, &scan->active[at]);
        to[at] = mf_row_of(result, &scan->active[at]);
    }
    const int tiles = (int)mf_pieces(scan->count, MF_STEP_TILE_ROWS);
    for (int64_t col = 0; col < result.width; col += MF_PANEL_COLUMNS)
        for (int tile = 0, at = 0; tile < tiles; tile++) {
            const int rows = (scan->count - at) / (tiles - tile);
#define MF_TILE_OF(ROWS)                                                                              \
    case ROWS:                                                                                        \
        mf_multiply_step_tile(ROWS, to + at, col, from + at, weights + col * left.width, left.width); \
        break
            switch (rows) {
                MF_TILE_OF(1);
                MF_TILE_OF(2);
                MF_TILE_OF(3);
                MF_TILE_OF(4);
                MF_TILE_OF(5);
                MF_TILE_OF(6);
            }
#undef MF_TILE_OF
            at += rows;
        }
}

#endif
