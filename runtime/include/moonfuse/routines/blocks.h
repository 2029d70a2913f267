/* The routines of kernel/blocks.h: cutting a product into blocks, and going through them. */
#ifndef MOONFUSE_ROUTINES_BLOCKS_H
#define MOONFUSE_ROUTINES_BLOCKS_H

#include "moonfuse/kernel/blocks.h"

/* A tile narrower than a panel still has a whole one. */
static inline int64_t mf_panels_width(mf_extents cut)
{
    return mf_pieces(cut.columns, MF_PANEL_COLUMNS) * MF_PANEL_COLUMNS;
}

/* Panels have a spare line, or they might all start in the same set of the cache. */
static inline int64_t mf_panels_floats(mf_extents cut)
{
    return (cut.depth + 1) * mf_panels_width(cut);
}

/* A tile narrower than a panel is for a result that is usually as narrow, and has its block to itself. */
static inline int64_t mf_cut_columns(mf_product_shape shape, int64_t columns, int64_t widest)
{
    return shape.tile_vectors < MF_PANEL_VECTORS ? (int64_t)shape.tile_vectors * MF_LANES
                                                 : mf_even_piece(columns, widest, MF_PANEL_COLUMNS);
}

/* Panels that hold the whole depth are packed once. They are as wide as they have room for, so that the left
 * operand is read few times. */
static inline mf_extents mf_cut_whole_panels(mf_product_shape shape, mf_extents share)
{
    const int64_t lines = mf_even_piece(share.depth, MF_DEEPEST_BLOCK, MF_LANES);
    const int64_t widest = MF_PANEL_FLOATS / lines / MF_NARROWEST_BLOCK * MF_NARROWEST_BLOCK;
    return (mf_extents){.columns = mf_cut_columns(shape, share.columns, mf_least(widest, MF_WIDEST_BLOCK)),
                        .depth = lines};
}

/* A depth that outgrows the panels, or the copy of the left operand, is packed again for each block. So the
 * panels leave more of the room to the sums, and blocks are taller. */
static inline mf_extents mf_cut_panels_in_pieces(mf_product_shape shape, mf_extents share)
{
    enum { WIDEST = MF_WIDEST_BLOCK / 2, PIECE_FLOATS = 3 << 14 };
    mf_extents cut = {.columns = mf_cut_columns(shape, share.columns, WIDEST)};
    const int64_t fitting = PIECE_FLOATS / mf_panels_width(cut) / MF_LANES * MF_LANES;
    const int64_t deepest = shape.copies_left || shape.has_offsets ? MF_COPIED_LINES : MF_DEEPEST_BLOCK;
    cut.depth = mf_even_piece(share.depth, mf_least(fitting, deepest), MF_LANES);
    return cut;
}

/* The share's depth is in lines. Sums that are complete at once are kept few enough for L1. */
static inline mf_extents mf_cut_product(mf_product_shape shape, mf_extents share, bool ring)
{
    enum { FLOATS_IN_L1 = 6144 };
    const bool whole = !shape.copies_left && share.depth <= MF_DEEPEST_BLOCK;
    mf_extents cut = whole ? mf_cut_whole_panels(shape, share) : mf_cut_panels_in_pieces(shape, share);
    const bool at_once = !ring && cut.depth >= share.depth;
    const int64_t floats = at_once ? FLOATS_IN_L1 : MF_ROOM_FLOATS - mf_panels_floats(cut);
    const int64_t tallest = at_once && shape.copies_left ? MF_COPIED_ROWS : floats / mf_panels_width(cut);
    cut.rows = mf_even_piece(share.rows, tallest / shape.tile_rows * shape.tile_rows, shape.tile_rows);
    return cut;
}

static inline void mf_form_ring(mf_block *block)
{
    void **shared = block->step->team->ring;
    shared[block->team.member] = block->own_sums;
    mf_barrier(block->step);
    for (int member = 0; member < block->ring_size; member++)
        block->ring[member] = shared[member];
}

MF_ROUTINE void mf_start_blocks(mf_block *block, mf_product_shape shape, mf_team team, const mf_step *step)
{
    const bool ring = shape.sums_over_batch && team.size > 1 && team.size <= MF_LARGEST_RING &&
                      shape.depth >= (int64_t)team.size * MF_LEAST_RING_DEPTH && shape.rows > 0 &&
                      shape.columns > 0;
    block->shape = shape;
    block->team = team;
    block->step = step;
    block->ring_size = ring ? team.size : 1;
    block->depth = mf_share(shape.depth, 1, ring ? team : mf_alone());

    /* All take as many iterations as the last member, whose share is the largest, or as large but for a part
     * vector. */
    const mf_rectangle largest =
        mf_share_product(shape.rows, shape.columns, (mf_team){team.size - 1, team.size});
    const mf_extents share = {largest.rows.end - largest.rows.first,
                              largest.columns.end - largest.columns.first,
                              mf_lines_of(mf_pieces(shape.depth, block->ring_size), shape.operands)};
    block->cut = mf_cut_product(shape, share, ring);
    block->row_blocks = mf_pieces(share.rows, block->cut.rows);
    block->iterations = mf_pieces(share.columns, block->cut.columns) * block->row_blocks * block->ring_size;
    block->iteration = block->col = block->k = -1;
    block->k_end = block->depth.end;
    block->panels = block->room;
    block->line_vectors = shape.tile_vectors; /* or a narrow tile would use only some of L1's sets */
    block->panel_lines = block->cut.depth + 1;
    block->own_sums = block->room + mf_panels_floats(block->cut) / MF_LANES;
    if (ring)
        mf_form_ring(block);
}

/* Takes up the block of the current iteration. False if its owner has no such block. */
static inline bool mf_take_block(mf_block *block)
{
    const int64_t round = block->iteration / block->ring_size;
    mf_team owner = block->team;
    block->sums = block->own_sums;
    if (block->ring_size > 1) {
        mf_barrier(block->step);
        owner.member = (int)((owner.member + 1 + block->iteration) % owner.size);
        block->sums = block->ring[owner.member];
    }
    const mf_rectangle share = mf_share_product(block->shape.rows, block->shape.columns, owner);
    const int64_t row = share.rows.first + round % block->row_blocks * block->cut.rows;
    const int64_t col = share.columns.first + round / block->row_blocks * block->cut.columns;
    if (row >= share.rows.end || col >= share.columns.end)
        return false;
    block->needs_packing = col != block->col || block->k != block->depth.first;
    block->row = row;
    block->row_end = mf_least(row + block->cut.rows, share.rows.end);
    block->col = col;
    block->col_end = mf_least(col + block->cut.columns, share.columns.end);
    block->k = block->depth.first;
    return true;
}

MF_ROUTINE bool mf_next_block(mf_block *block)
{
    if (block->k_end < block->depth.end) {
        block->k = block->k_end;
        block->needs_packing = true;
    } else {
        do
            if (++block->iteration >= block->iterations)
                return false;
        while (!mf_take_block(block));
    }
    const int64_t phase = block->iteration % block->ring_size;
    block->k_end = mf_least(block->k + block->cut.depth * (mf_is_paired(block->shape.operands) ? 2 : 1),
                            block->depth.end);
    block->resumes = phase > 0 || block->k > block->depth.first;
    block->completes = phase == block->ring_size - 1 && block->k_end == block->depth.end;
    return true;
}

#endif
