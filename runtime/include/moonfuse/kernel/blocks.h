/* How threads go through a matrix product, result = left x right.
 *
 * A micro-kernel keeps a tile of the result in registers: with AVX-512, up to 6 rows by 64 columns. It needs
 * those 64 columns of the right operand as a panel: one line for each step of the depth, end to end. Each
 * thread owns a rectangle of the result, and takes it a block of tiles at a time.
 *
 * Take y = relu(x W), where x is 1200 by 768 and W is 768 by 512, on two threads. Each gets 600 rows. The
 * whole depth of 128 columns fits in its L2 cache as two panels, so a block is 128 columns by 48 rows, whose
 * sums fit in L1. The generated kernel is this loop, which each thread goes round 4 x 13 times:
 *
 *     for (mf_start_blocks(&block, shape, team, step); mf_next_block(&block);) {
 *         if (block.needs_packing)         once in 13, when the block moves on to other columns
 *             mf_pack(&block, ...);        for each vector of those columns of W
 *         mf_multiply_block(&block, ...);  8 x 2 calls of the micro-kernel (product.h)
 *         if (block.completes)             always, since the depth is one piece
 *             y = relu(mf_multiplied(&block, row, col));    the epilogue
 *     }
 *
 * With a depth of 3072, each block would come round once for each piece of it, and complete at the last. If W
 * never changes it is packed once, at load, and packed.h takes the place of these blocks.
 *
 * A weight's gradient sums over the batch's rows, which each thread has in its own cache, and a line that
 * another core has read costs 10 to 50 ns to write again. So there the operands stay put and the sums travel:
 * each block goes round a ring of the threads, every one adds its own rows, and the owner comes last. */
#ifndef MOONFUSE_KERNEL_BLOCKS_H
#define MOONFUSE_KERNEL_BLOCKS_H

#include "moonfuse/kernel/pairs.h"
#include "moonfuse/kernel/threads.h"

enum {
    MF_PANEL_VECTORS = MF_LANES == 8 ? 2 : 4, /* AVX2 has 16 registers, and the others 32 */
    MF_PANEL_COLUMNS = MF_PANEL_VECTORS * MF_LANES,
    MF_NARROWEST_BLOCK = 64, /* shorter runs of a row would leave the prefetchers idle */
    MF_WIDEST_BLOCK = 512,   /* wider ones would leave room in L1 for under two tiles' rows of sums */

    /* In lines, each of which is one step of the depth, or two of a paired type. A tile's rows of the left
     * operand then take 24 KB, and stay in L1. */
    MF_DEEPEST_BLOCK = 1024,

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
    bool has_offsets;  /* the left operand is patches: see mf_multiply_patches */
    mf_dtype operands; /* the type that they are rounded to */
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
    mf_vec *panels;      /* those of the current columns, from the current depth on */
    int line_vectors;    /* between the lines of a panel, and between the rows of its sums */
    int64_t panel_lines; /* from the start of one panel to that of the next */

    mf_product_shape shape;
    mf_extents cut; /* of a whole piece, with its depth in lines */
    mf_team team;
    const mf_step *step;
    int ring_size;           /* 1 if each thread does all the depth of its own blocks */
    mf_range depth;          /* this thread's part */
    mf_rectangle share;      /* of a product of packed.h: this thread's */
    mf_vec *all_panels;      /* and the start of its right operand */
    int64_t quantised_lines; /* of a product of quantised.h: those of each panel there */
    int64_t row_blocks, iteration, iterations;
    mf_vec *own_sums;                       /* in the rest of the room, laid out as panels are */
    mf_vec *ring[MF_LARGEST_RING];          /* every member's own_sums */
    mf_vec room[MF_ROOM_FLOATS / MF_LANES]; /* starts with the panels */
    union {
        _Alignas(mf_vec) float left_copy[MF_COPIED_LINES * MF_COPY_STRIDE];
        struct {
            int64_t of_row[MF_ROOM_FLOATS / MF_PANEL_COLUMNS], of_k[MF_DEEPEST_BLOCK];
        } offsets;
    };
} mf_block;

/* The length of the fewest equal pieces that are multiples of `grain`. So is `longest`. */
static inline int64_t mf_even_piece(int64_t size, int64_t longest, int64_t grain)
{
    return size > 0 ? mf_pieces(mf_pieces(size, mf_pieces(size, longest)), grain) * grain : grain;
}

static inline int64_t mf_lines_of(int64_t depth, mf_dtype operands)
{
    return mf_is_paired(operands) ? mf_pieces(depth, 2) : depth;
}

/* Each thread packs all the columns of its share, so a cut between rows repeats some packing. It is still the
 * better one unless rows are few, because the kernels before and after give a thread the same rows. */
static inline mf_rectangle mf_share_product(int64_t rows, int64_t columns, mf_team team)
{
    if (2 * rows >= columns)
        return (mf_rectangle){mf_share(rows, 1, team), {0, columns}};
    return (mf_rectangle){{0, rows}, mf_share(columns, MF_LANES, team)};
}

MF_ROUTINE void mf_start_blocks(mf_block *block, mf_product_shape shape, mf_team team, const mf_step *step);

MF_ROUTINE bool mf_next_block(mf_block *block);

#endif
