/* How a warp takes the turns of a scatter that land in its rows. A row belongs to the warp that a loop over
 * the rows would give it to, so no other warp touches it: there are no atomics, and sums have one order. */
#ifndef MOONFUSE_CUDA_KERNEL_SCATTER_CUH
#define MOONFUSE_CUDA_KERNEL_SCATTER_CUH

#include "moonfuse/cuda/kernel/elementwise.cuh"
#include "moonfuse/cuda/kernel/turns.cuh"

/* The loads that a lane has under way at once. One at a time, a common word's row would take most of a step.
 */
constexpr int MF_LOADS_AHEAD = 8;

/* The lanes look at the turns, 32 at a time, and vote on them. */
struct mf_votes {
    int64_t first, unseen;            /* the turn of the first vote in hand, and the one after the last */
    unsigned waiting[MF_LOADS_AHEAD]; /* a bit for each that is still to be taken */
};

template <typename RowOf> MF_DEVICE void mf_vote(mf_votes *votes, mf_turns warps, RowOf row_of)
{
    uint32_t rows[MF_LOADS_AHEAD];
    const int64_t own = votes->unseen + mf_lane();
#pragma unroll
    for (int k = 0; k < MF_LOADS_AHEAD; k++)
        rows[k] = (uint32_t)row_of(own + k * MF_WARP < warps.limit ? own + k * MF_WARP : warps.limit - 1);
    unsigned any = 0;
#pragma unroll
    for (int k = 0; k < MF_LOADS_AHEAD; k++) {
        const bool ours = own + k * MF_WARP < warps.limit && rows[k] % (uint32_t)warps.stride == warps.at;
        any |= votes->waiting[k] = __ballot_sync(MF_ALL_LANES, ours);
    }
    votes->unseen += MF_LOADS_AHEAD * MF_WARP;
    votes->first = votes->unseen - (any ? MF_LOADS_AHEAD * MF_WARP : 0);
}

/* Gives each lane the next of the warp's turns, and returns how many there were. */
template <typename RowOf>
MF_DEVICE int mf_take_turns(mf_votes *votes, mf_turns warps, RowOf row_of, int64_t *turn)
{
    int count = 0;
    while (count < MF_WARP && votes->first < warps.limit) {
        if (votes->waiting[0]) {
            if (mf_lane() == count++)
                *turn = votes->first + __ffs((int)votes->waiting[0]) - 1;
            votes->waiting[0] &= votes->waiting[0] - 1;
        } else if (votes->first == votes->unseen) {
            mf_vote(votes, warps, row_of);
        } else {
#pragma unroll
            for (int k = 0; k < MF_LOADS_AHEAD; k++)
                votes->waiting[k] = k + 1 < MF_LOADS_AHEAD ? votes->waiting[k + 1] : 0;
            votes->first += MF_WARP;
        }
    }
    return count;
}

/* What one turn brings to one column. */
struct mf_term {
    float *place; /* NULL if the row has no such column */
    float value;
};

/* Loads for all the terms first. One that lands where an earlier one did takes over that one's result. */
template <typename Combine> MF_DEVICE void mf_land(const mf_term *terms, int count, Combine combine)
{
    float results[MF_LOADS_AHEAD];
#pragma unroll
    for (int k = 0; k < MF_LOADS_AHEAD; k++)
        results[k] = terms[k].place ? *terms[k].place : 0;
#pragma unroll
    for (int k = 0; k < MF_LOADS_AHEAD; k++) {
#pragma unroll
        for (int earlier = 0; earlier < k; earlier++)
            results[k] = terms[earlier].place == terms[k].place ? results[earlier] : results[k];
        results[k] = combine(results[k], terms[k].value);
        if (k < count && terms[k].place)
            *terms[k].place = results[k];
    }
}

/* The limit of `warps` is the number of turns. The lanes run along a row, and along its strip if the grid has
 * a y axis. */
template <typename RowOf, typename WidthOf, typename TermOf, typename Combine>
MF_DEVICE void mf_scatter(mf_turns warps, RowOf row_of, WidthOf width_of, TermOf term_of, Combine combine)
{
    mf_votes votes = {};
    int64_t own = 0;
    for (int count; (count = mf_take_turns(&votes, warps, row_of, &own)) > 0;)
        for (int first = 0; first < count; first += MF_LOADS_AHEAD) {
            int64_t turns[MF_LOADS_AHEAD], widest = 0;
#pragma unroll
            for (int k = 0; k < MF_LOADS_AHEAD; k++) {
                turns[k] = __shfl_sync(MF_ALL_LANES, own, first + k < count ? first + k : first);
                widest = mf_maximum<int64_t>(widest, width_of(turns[k]));
            }
            for (const int64_t column : mf_lanes_of_strip(widest)) {
                mf_term terms[MF_LOADS_AHEAD];
#pragma unroll
                for (int k = 0; k < MF_LOADS_AHEAD; k++)
                    terms[k] = column < width_of(turns[k]) ? term_of(turns[k], column) : mf_term{};
                mf_land(terms, count - first, combine);
            }
        }
}

#endif
