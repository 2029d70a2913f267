/* The routines of kernel/groups.h. */
#ifndef MOONFUSE_ROUTINES_GROUPS_H
#define MOONFUSE_ROUTINES_GROUPS_H

#include "moonfuse/kernel/groups.h"
#include "moonfuse/kernel/guards.h"

/* Some of one group's rows. */
typedef struct {
    int64_t group, next_row;
    int count;
    int64_t rows[MF_DEEPEST_BLOCK];
} mf_members;

/* Lists the group's next rows, which may be none. */
static inline void mf_list_members(mf_members *members, const mf_groups *groups)
{
    int64_t row = members->next_row;
    int count = 0;
    for (; row < groups->rows && count < MF_DEEPEST_BLOCK; row++) {
        members->rows[count] = row;
        count += groups->of_row[row] == members->group;
    }
    members->next_row = row;
    members->count = count;
}

/* With a few groups for each thread, a round figure, they take groups in turn. With fewer they share each. */
static inline mf_team mf_takers_of_groups(const mf_groups *groups, const mf_step *step)
{
    enum { GROUPS_EACH = 4 };
    return groups->count >= (int64_t)GROUPS_EACH * step->threads ? mf_whole_team(step) : mf_alone();
}

static inline mf_tiling mf_start_group(mf_block *block, mf_extents size, const mf_groups *groups,
                                       const mf_step *step)
{
    enum { TILE_ROWS = 6 };
    const int vectors = (int)mf_least(mf_pieces(size.columns, MF_LANES), MF_PANEL_VECTORS);
    const mf_product_shape shape = {size.rows, size.columns, size.depth,
                                    TILE_ROWS, vectors,      .has_offsets = true};
    mf_start_blocks(block, shape,
                    mf_takers_of_groups(groups, step).size > 1 ? mf_alone() : mf_whole_team(step), step);
    return (mf_tiling){.rows = TILE_ROWS, .vectors = vectors, .last_vectors = vectors};
}

static inline void mf_store_group_row(const mf_block *block, int64_t row, float *to, bool adds,
                                      mf_step *watcher)
{
    for (int64_t col = block->col; col < block->col_end; col += MF_LANES) {
        const int lanes = mf_lanes(block->col_end - col);
        const mf_vec sum =
            adds ? mf_load(to + col, lanes) + mf_multiplied(block, row, col) : mf_multiplied(block, row, col);
        if (watcher)
            mf_watch_lanes(sum, lanes, watcher);
        mf_store(to + col, sum, lanes);
    }
}

static inline void mf_multiply_members(float *result, const float *left, const float *matrix, bool transposed,
                                       const mf_members *members, const mf_groups *groups, mf_step *step)
{
    mf_block block;
    const mf_tiling tiling =
        mf_start_group(&block, (mf_extents){members->count, groups->columns, groups->depth}, groups, step);
    while (mf_next_block(&block)) {
        if (block.needs_packing && transposed)
            mf_pack_transposed_matrix(&block, matrix, groups->depth);
        else if (block.needs_packing)
            mf_pack_matrix(&block, matrix, groups->columns);
        for (int64_t k = block.k; block.needs_packing && k < block.k_end; k++)
            block.offsets.of_k[k - block.k] = k;
        for (int64_t row = block.row; row < block.row_end; row++)
            block.offsets.of_row[row - block.row] = members->rows[row] * groups->depth;
        mf_multiply_patches(&block, tiling, left);
        for (int64_t row = block.row; block.completes && row < block.row_end; row++)
            mf_store_group_row(&block, row, result + members->rows[row] * groups->columns, false,
                               groups->is_watched ? step : NULL);
    }
}

MF_ROUTINE void mf_multiply_groups(float *result, const float *left, const float *matrices, bool transposed,
                                   mf_groups groups, mf_step *step)
{
    const mf_team takers = mf_takers_of_groups(&groups, step);
    mf_members members;
    for (members.group = takers.member; members.group < groups.count; members.group += takers.size)
        for (members.next_row = 0; members.next_row < groups.rows;) {
            mf_list_members(&members, &groups);
            mf_multiply_members(result, left, matrices + members.group * groups.depth * groups.columns,
                                transposed, &members, &groups, step);
        }
}

static inline void mf_pack_members(mf_block *block, const float *right, const mf_members *members,
                                   const mf_groups *groups)
{
    for (int64_t k = block->k; k < block->k_end; k++) {
        block->offsets.of_k[k - block->k] = members->rows[k] * groups->depth;
        for (int64_t col = block->col; col < block->col_end; col += MF_LANES) {
            const int lanes = mf_lanes(block->col_end - col);
            mf_pack(block, k, col, mf_load(right + members->rows[k] * groups->columns + col, lanes), lanes);
        }
    }
}

/* A thread has the same part of the matrix for each list of members, so it adds only to what it stored. */
static inline void mf_sum_members(float *matrix, bool adds, const float *left, const float *right,
                                  const mf_members *members, const mf_groups *groups, mf_step *step)
{
    mf_block block;
    const mf_tiling tiling =
        mf_start_group(&block, (mf_extents){groups->depth, groups->columns, members->count}, groups, step);
    while (mf_next_block(&block)) {
        if (block.needs_packing)
            mf_pack_members(&block, right, members, groups);
        for (int64_t row = block.row; row < block.row_end; row++)
            block.offsets.of_row[row - block.row] = row;
        mf_multiply_patches(&block, tiling, left);
        for (int64_t row = block.row; block.completes && row < block.row_end; row++)
            mf_store_group_row(&block, row, matrix + row * groups->columns, adds,
                               groups->is_watched ? step : NULL);
    }
}

MF_ROUTINE void mf_sum_groups(float *matrices, const float *left, const float *right, mf_groups groups,
                              mf_step *step)
{
    const mf_team takers = mf_takers_of_groups(&groups, step);
    mf_members members;
    for (members.group = takers.member; members.group < groups.count; members.group += takers.size) {
        members.next_row = 0;
        do { /* at least once, since a group with no rows gets zeros */
            const bool adds = members.next_row > 0;
            mf_list_members(&members, &groups);
            mf_sum_members(matrices + members.group * groups.depth * groups.columns, adds, left, right,
                           &members, &groups, step);
        } while (members.next_row < groups.rows);
    }
}

#endif
