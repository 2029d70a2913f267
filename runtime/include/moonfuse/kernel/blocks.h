/* How threads go through a matrix product.
 *
 * Each thread owns a rectangle of the result, which it takes a block at a time. For each block, generated
 * code packs the right operand's columns into panels as wide as a register tile, multiplies (product.h), and
 * makes what it wants of the sums once they are complete.
 *
 * A weight's gradient sums over the batch's rows, which each thread has in its own cache, and a line that
 * another core has read costs 10 to 50 ns to write again. So there the operands stay put and the sums travel:
 * each block goes round a ring of the threads, every one adds its own rows, and the owner comes last. */
#ifndef MOONFUSE_KERNEL_BLOCKS_H
#define MOONFUSE_KERNEL_BLOCKS_H

#include "moonfuse/kernel/threads.h"

enum {
    MF_PANEL_VECTORS = MF_LANES == 8 ? 2 : 4, /* AVX2 has 16 registers, and the others 32 */
    MF_PANEL_COLUMNS = MF_PANEL_VECTORS * MF_LANES,
    MF_NARROWEST_BLOCK = 64, /* shorter runs of a row would leave the prefetchers idle */
    MF_WIDEST_BLOCK = 512,
    MF_DEEPEST_BLOCK = 1024, /* in lines, each of which is one step of the depth, or two in bfloat16 */

    /* Panels and sums share a room that stays in L2. Most processors with AVX-512 have a mebibyte of that. */
    MF_PANEL_FLOATS = MF_LANES == 16 ? 1 << 17 : 1 << 16,
    MF_ROOM_FLOATS = MF_PANEL_FLOATS / 2 * 3,

    /* The most that is copied of a transposed left operand, and a stride that spreads it over L1's sets. */
    MF_COPIED_ROWS = 120,
    MF_COPIED_LINES = 192,
    MF_COPY_STRIDE = 144,

    MF_LEAST_RING_DEPTH = 96, /* for each thread, to pay for moving the sums */
};

_Static_assert(MF_DEEPEST_BLOCK *MF_NARROWEST_BLOCK <= MF_PANEL_FLOATS, "the deepest panels must fit");
_Static_assert((MF_COPIED_LINES + 1 + MF_COPIED_ROWS) * (MF_WIDEST_BLOCK / 2) <= MF_ROOM_FLOATS,
               "the panels and sums of a copied operand must fit");
_Static_assert(MF_COPIED_ROWS + MF_LANES <= MF_COPY_STRIDE, "it is copied by whole vectors");

typedef struct {
    int64_t rows, columns, depth;
} mf_extents;

typedef struct {
    int64_t rows, columns, depth;
    int tile_rows, tile_vectors;
    bool copies_left;
    bool paired; /* a lane holds the bfloat16s of two steps of the depth */
    bool sums_over_batch;
} mf_product_shape;

typedef struct {
    mf_range rows, columns;
} mf_rectangle;

typedef struct {
    /* The current piece. */
    int64_t row, row_end, col, col_end, k, k_end;
    bool needs_packing; /* the panels hold something else */
    bool resumes;       /* `sums` hold earlier pieces */
    bool completes;     /* after this piece they are whole */
    mf_vec *sums;

    mf_product_shape shape;
    mf_extents cut; /* of a whole piece, with its depth in lines */
    mf_team team;
    const mf_step *step;
    int ring_size;  /* 1 if each thread does all the depth of its own blocks */
    mf_range depth; /* this thread's part */
    int64_t row_blocks, iteration, iterations;
    mf_vec *own_sums;                       /* in the rest of the room, laid out as panels are */
    mf_vec *ring[MF_LARGEST_RING];          /* every member's own_sums */
    mf_vec room[MF_ROOM_FLOATS / MF_LANES]; /* starts with the panels */
    _Alignas(mf_vec) float left_copy[MF_COPIED_LINES * MF_COPY_STRIDE];
} mf_block;

/* The length of the fewest equal pieces that are multiples of `grain`. So is `longest`. */
static inline int64_t mf_even_piece(int64_t size, int64_t longest, int64_t grain)
{
    return size > 0 ? mf_pieces(mf_pieces(size, mf_pieces(size, longest)), grain) * grain : grain;
}

static inline int64_t mf_lines_of(int64_t depth, bool paired)
{
    return paired ? mf_pieces(depth, 2) : depth;
}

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
    const int64_t deepest = shape.copies_left ? MF_COPIED_LINES : MF_DEEPEST_BLOCK;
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

/* Each thread packs all the columns of its share, so a cut between rows repeats some packing. It is still the
 * better one unless rows are few, because the kernels before and after give a thread the same rows. */
static inline mf_rectangle mf_share_product(int64_t rows, int64_t columns, mf_team team)
{
    if (2 * rows >= columns)
        return (mf_rectangle){mf_share(rows, 1, team), {0, columns}};
    return (mf_rectangle){{0, rows}, mf_share(columns, MF_LANES, team)};
}

static inline void mf_form_ring(mf_block *block)
{
    void **shared = block->step->team->ring;
    shared[block->team.member] = block->own_sums;
    mf_barrier(block->step);
    for (int member = 0; member < block->ring_size; member++)
        block->ring[member] = shared[member];
}

MF_SHARED_CODE void mf_start_blocks(mf_block *block, mf_product_shape shape, mf_team team,
                                    const mf_step *step)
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
                              mf_lines_of(mf_pieces(shape.depth, block->ring_size), shape.paired)};
    block->cut = mf_cut_product(shape, share, ring);
    block->row_blocks = mf_pieces(share.rows, block->cut.rows);
    block->iterations = mf_pieces(share.columns, block->cut.columns) * block->row_blocks * block->ring_size;
    block->iteration = block->col = block->k = -1;
    block->k_end = block->depth.end;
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

MF_SHARED_CODE bool mf_next_block(mf_block *block)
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
    block->k_end = mf_least(block->k + block->cut.depth * (block->shape.paired ? 2 : 1), block->depth.end);
    block->resumes = phase > 0 || block->k > block->depth.first;
    block->completes = phase == block->ring_size - 1 && block->k_end == block->depth.end;
    return true;
}

#endif
