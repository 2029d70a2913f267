/* Running sums, maxima and positions of maxima, with the meanings that they have on the CPU.
 *
 * Each has `start` and `add`. Threads that hold shares of one result join them, always in the same order, and
 * then each has the whole. */
#ifndef MOONFUSE_CUDA_KERNEL_ACCUMULATE_CUH
#define MOONFUSE_CUDA_KERNEL_ACCUMULATE_CUH

#include "moonfuse/cuda/kernel/elementwise.cuh"
#include "moonfuse/cuda/kernel/iterations.cuh"

template <typename T> MF_DEVICE T mf_from_lane(T x, int distance)
{
    return __shfl_xor_sync(MF_ALL_LANES, x, distance);
}

/* clang-format off */

/* In double, since a million floats of 0.1 add up to 100958. */
struct mf_sum_of { double value; };
MF_DEVICE mf_sum_of mf_sum_start() { return {0}; }
MF_DEVICE void mf_sum_add(mf_sum_of *sum, float x) { sum->value += x; }
MF_DEVICE void mf_join(mf_sum_of *sum, mf_sum_of other) { sum->value += other.value; }
MF_DEVICE mf_sum_of mf_from_lane(mf_sum_of sum, int distance) { return {mf_from_lane(sum.value, distance)}; }
MF_DEVICE float mf_result(mf_sum_of sum) { return (float)sum.value; }

struct mf_prod_of { double value; };
MF_DEVICE mf_prod_of mf_prod_start() { return {1}; }
MF_DEVICE void mf_prod_add(mf_prod_of *product, float x) { product->value *= x; }
MF_DEVICE void mf_join(mf_prod_of *product, mf_prod_of other) { product->value *= other.value; }
MF_DEVICE mf_prod_of mf_from_lane(mf_prod_of product, int distance) { return {mf_from_lane(product.value, distance)}; }
MF_DEVICE float mf_result(mf_prod_of product) { return (float)product.value; }

struct mf_int_sum_of { int32_t value; };
MF_DEVICE mf_int_sum_of mf_int_sum_start() { return {0}; }
MF_DEVICE void mf_int_sum_add(mf_int_sum_of *sum, int32_t x) { sum->value = mf_int_add(sum->value, x); }
MF_DEVICE void mf_join(mf_int_sum_of *sum, mf_int_sum_of other) { mf_int_sum_add(sum, other.value); }
MF_DEVICE mf_int_sum_of mf_from_lane(mf_int_sum_of sum, int distance) { return {mf_from_lane(sum.value, distance)}; }
MF_DEVICE int32_t mf_result(mf_int_sum_of sum) { return sum.value; }

template <typename T> struct mf_largest { T value; };
template <typename T> MF_DEVICE void mf_max_add(mf_largest<T> *max, T x) { max->value = mf_maximum(x, max->value); }
template <typename T> MF_DEVICE void mf_join(mf_largest<T> *max, mf_largest<T> other) { mf_max_add(max, other.value); }
template <typename T> MF_DEVICE mf_largest<T> mf_from_lane(mf_largest<T> max, int distance) { return {mf_from_lane(max.value, distance)}; }
template <typename T> MF_DEVICE T mf_result(mf_largest<T> max) { return max.value; }

typedef mf_largest<float> mf_max_of;
typedef mf_largest<int32_t> mf_int_max_of;
MF_DEVICE mf_max_of mf_max_start() { return {-INFINITY}; }
MF_DEVICE mf_int_max_of mf_int_max_start() { return {INT32_MIN}; }
MF_DEVICE void mf_int_max_add(mf_int_max_of *max, int32_t x) { mf_max_add(max, x); }

/* The first of equal maxima wins, and NaN beats every number. A thread's positions come in rising order. */
template <typename T> struct mf_winner { T value; int32_t position; };
template <typename T> MF_DEVICE bool mf_beats(T a, T b) { return !(a <= b) && b == b; }
template <typename T> MF_DEVICE int32_t mf_result(mf_winner<T> best) { return best.position; }

typedef mf_winner<float> mf_argmax_of;
typedef mf_winner<int32_t> mf_int_argmax_of;
MF_DEVICE mf_argmax_of mf_argmax_start() { return {-INFINITY, 0}; }
MF_DEVICE mf_int_argmax_of mf_int_argmax_start() { return {INT32_MIN, 0}; }

/* clang-format on */

template <typename T> MF_DEVICE void mf_argmax_add(mf_winner<T> *best, T x, int32_t position)
{
    if (mf_beats(x, best->value))
        *best = {x, position};
}

MF_DEVICE void mf_int_argmax_add(mf_int_argmax_of *best, int32_t x, int32_t position)
{
    mf_argmax_add(best, x, position);
}

template <typename T> MF_DEVICE void mf_join(mf_winner<T> *best, mf_winner<T> other)
{
    if (other.position < best->position ? !mf_beats(best->value, other.value)
                                        : mf_beats(other.value, best->value))
        *best = other;
}

template <typename T> MF_DEVICE mf_winner<T> mf_from_lane(mf_winner<T> best, int distance)
{
    return {mf_from_lane(best.value, distance), mf_from_lane(best.position, distance)};
}

/* The lanes of a warp. */
template <typename Running> MF_DEVICE void mf_join_lanes(Running *running)
{
#pragma unroll
    for (int distance = MF_WARP / 2; distance > 0; distance /= 2)
        mf_join(running, mf_from_lane(*running, distance));
}

/* `shares` has a place for each warp. */
template <typename Running> MF_DEVICE void mf_join_through(Running *shares, Running *running, bool writes)
{
    __syncthreads(); /* all have read what the last call left */
    if (writes)
        shares[mf_warp()] = *running;
    __syncthreads();
    *running = shares[0];
    for (int warp = 1; warp < mf_warp_count(); warp++)
        mf_join(running, shares[warp]);
}

/* The threads of a block. Narrow rows get blocks of one warp, which need no barrier. */
template <typename Running> MF_DEVICE void mf_join_threads(Running *running)
{
    __shared__ Running shares[MF_MOST_WARPS];
    mf_join_lanes(running);
    if (mf_warp_count() > 1)
        mf_join_through(shares, running, mf_lane() == 0);
}

/* The warps of a block, each lane with the same lane of the others. */
template <typename Running> MF_DEVICE void mf_join_warps(Running *running)
{
    __shared__ Running shares[MF_WARP][MF_MOST_WARPS + 1]; /* odd, so that lanes use different banks */
    mf_join_through(shares[mf_lane()], running, true);
}

#endif
