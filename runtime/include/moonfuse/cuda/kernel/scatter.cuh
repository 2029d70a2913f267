/* How a block takes the iterations of a scatter that land in its rows. No other block touches those, so there
 * are no atomics, and the terms of each element are combined in the order of their iterations.
 *
 * A common word's row may get a tenth of all iterations. So the warps compute the terms side by side, a group
 * at a time, and only the combining is left to one. */
#ifndef MOONFUSE_CUDA_KERNEL_SCATTER_CUH
#define MOONFUSE_CUDA_KERNEL_SCATTER_CUH

#include "moonfuse/cuda/kernel/elementwise.cuh"
#include "moonfuse/cuda/kernel/iterations.cuh"

constexpr int MF_LOOKS = 4;       /* the iterations that a thread looks at in a round */
constexpr int MF_GROUP = MF_WARP; /* terms, so that a vote compares them all */
constexpr int MF_OWN_TERMS = MF_GROUP / MF_SCATTER_WARPS;

struct mf_scatter_room {
    int iterations[MF_SCATTER_WARPS * MF_WARP * MF_LOOKS +
                   MF_GROUP]; /* the block's, from the start of a search */
    int found[MF_SCATTER_WARPS];
    const void *lines[MF_GROUP];      /* where each term's first column lands */
    int32_t terms[MF_GROUP][MF_WARP]; /* the bits of floats or integers */
};

MF_DEVICE mf_scatter_room *mf_shared_scatter_room()
{
    __shared__ mf_scatter_room room;
    return &room;
}

MF_DEVICE int mf_scatter_warps()
{
    return mf_minimum(mf_warp_count(), MF_SCATTER_WARPS);
}

/* Looks at one round of iterations from `first` on, and lists those that pass. Returns the list's new length.
 */
template <typename Passes> MF_DEVICE int mf_list_iterations(int listed, int first, int end, Passes passes)
{
    mf_scatter_room *room = mf_shared_scatter_room();
    const int own = first + mf_warp() * MF_LOOKS * MF_WARP + mf_lane();
    const bool works = mf_warp() < MF_SCATTER_WARPS;
    bool passed[MF_LOOKS];
    unsigned votes[MF_LOOKS];
    int found = 0;
#pragma unroll
    for (int k = 0; k < MF_LOOKS; k++)
        passed[k] = passes(mf_minimum(own + k * MF_WARP, end - 1)) && works && own + k * MF_WARP < end;
#pragma unroll
    for (int k = 0; k < MF_LOOKS; k++)
        found += __popc(votes[k] = __ballot_sync(MF_ALL_LANES, passed[k]));
    if (works && mf_lane() == 0)
        room->found[mf_warp()] = found;
    __syncthreads();
    int place = listed;
    for (int warp = 0; warp < mf_scatter_warps(); warp++) {
        place += warp < mf_warp() ? room->found[warp] : 0;
        listed += room->found[warp];
    }
#pragma unroll
    for (int k = 0; k < MF_LOOKS; k++) {
        if (passed[k])
            room->iterations[place + __popc(votes[k] & ((1U << mf_lane()) - 1))] = own + k * MF_WARP;
        place += __popc(votes[k]);
    }
    __syncthreads();
    return listed;
}

/* What one iteration brings to one column. */
template <typename T> struct mf_term {
    T *place;
    T value;
};

/* clang-format off */
template <typename T> MF_DEVICE mf_term<T> mf_term_at(T *place, T value) { return {place, value}; }
MF_DEVICE int32_t mf_term_bits(float x) { return __float_as_int(x); }
MF_DEVICE int32_t mf_term_bits(int32_t x) { return x; }
MF_DEVICE float mf_term_like(float, int32_t bits) { return __int_as_float(bits); }
MF_DEVICE int32_t mf_term_like(int32_t, int32_t bits) { return bits; }
/* clang-format on */

/* The first term of a group to land on a line takes all that do. Returns whether `term` is that one. */
template <typename T, typename Combine>
MF_DEVICE bool mf_combine_line(int term, int count, T *result, Combine combine)
{
    const mf_scatter_room *room = mf_shared_scatter_room();
    unsigned same =
        __ballot_sync(MF_ALL_LANES, mf_lane() < count && room->lines[mf_lane()] == room->lines[term]);
    if (__ffs((int)same) - 1 != term)
        return false;
    for (; same; same &= same - 1)
        *result = combine(*result, mf_term_like(*result, room->terms[__ffs((int)same) - 1][mf_lane()]));
    return true;
}

/* Lands 32 columns of a group. Loads never hang on a condition, so that all are under way at once: a warp or
 * a lane with nothing to do repeats another's. */
template <typename WidthOf, typename TermOf, typename Combine>
MF_DEVICE void mf_land(const int *iterations, int count, int64_t column, WidthOf width_of, TermOf term_of,
                       Combine combine)
{
    mf_scatter_room *room = mf_shared_scatter_room();
    const int first = mf_warp() < MF_SCATTER_WARPS ? mf_warp() : count, stride = mf_scatter_warps();
    decltype(term_of(0, 0)) terms[MF_OWN_TERMS] = {};
    decltype(terms[0].value) results[MF_OWN_TERMS] = {};
    bool lands[MF_OWN_TERMS] = {};
    if (first < count) {
#pragma unroll
        for (int k = 0; k < MF_OWN_TERMS; k++) {
            const int iteration = iterations[first + k * stride < count ? first + k * stride : first];
            lands[k] = column < width_of(iteration);
            terms[k] = term_of(iteration, lands[k] ? column : width_of(iteration) - 1);
            results[k] = lands[k] ? *terms[k].place : 0;
        }
    }
#pragma unroll
    for (int k = 0; k < MF_OWN_TERMS; k++)
        if (first + k * stride < count) {
            room->terms[first + k * stride][mf_lane()] = mf_term_bits(terms[k].value);
            if (mf_lane() == 0)
                room->lines[first + k * stride] = terms[k].place;
        }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < MF_OWN_TERMS; k++)
        if (first + k * stride < count && mf_combine_line(first + k * stride, count, &results[k], combine) &&
            lands[k])
            *terms[k].place = results[k];
}

/* Lands the iterations that are listed. Lanes run along a row, and along its strip if the grid has a y axis.
 */
template <typename WidthOf, typename TermOf, typename Combine>
MF_DEVICE void mf_land_list(int listed, WidthOf width_of, TermOf term_of, Combine combine)
{
    const int group = mf_scatter_warps() * MF_OWN_TERMS;
    for (int first = 0; first < listed; first += group) {
        const int *iterations = mf_shared_scatter_room()->iterations + first,
                  count = mf_minimum(listed - first, group);
        const int64_t width = (int)threadIdx.x < count ? width_of(iterations[threadIdx.x]) : 0;
        for (mf_iterations columns = mf_lanes_of_strip(width); __syncthreads_or(*columns - mf_lane() < width);
             ++columns)
            mf_land(iterations, count, *columns, width_of, term_of, combine);
    }
}

/* The limit of `blocks` is the number of iterations, and a row belongs to the block that a loop over the rows
 * would give it to. */
template <typename RowOf, typename WidthOf, typename TermOf, typename Combine>
MF_DEVICE void mf_scatter(mf_iterations blocks, RowOf row_of, WidthOf width_of, TermOf term_of,
                          Combine combine)
{
    constexpr int64_t LONGEST_SEARCH = 1 << 30;
    for (int64_t start = 0; start < blocks.limit;) {
        const auto width_at = [&](int iteration) -> int64_t { return width_of(start + iteration); };
        const auto term_at = [&](int iteration, int64_t column) {
            return term_of(start + iteration, column);
        };
        const auto is_ours = [&](int iteration) {
            return (uint32_t)row_of(start + iteration) % (uint32_t)blocks.stride == blocks.at &&
                   width_at(iteration) > 0;
        };
        const int end = (int)mf_minimum(blocks.limit - start, LONGEST_SEARCH);
        int listed = 0, seen = 0;
        for (; seen < end && listed < MF_GROUP; seen += mf_scatter_warps() * MF_WARP * MF_LOOKS)
            listed = mf_list_iterations(listed, seen, end, is_ours);
        mf_land_list(listed, width_at, term_at, combine);
        start += mf_minimum(seen, end);
    }
}

#endif
