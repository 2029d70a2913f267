/* Sorts positions in place, so a row of any length needs no other memory. See kernel/sort.h. */
#ifndef MOONFUSE_ROUTINES_SORT_H
#define MOONFUSE_ROUTINES_SORT_H

#include <string.h>

#include "moonfuse/kernel/sort.h"

/* One lane of mf_load_key_bits. */
static inline int32_t mf_key_bits_at(mf_keys keys, int32_t position)
{
    int32_t bits = 0;
    memcpy(&bits, (const int32_t *)keys.start + position, sizeof bits);
    const int32_t size = bits & INT32_MAX, sign = bits < 0 ? -1 : 0;
    const int32_t of_float = size > MF_INFINITY_BITS ? INT32_MAX : (size ^ sign) - sign;
    return (keys.are_floats ? of_float : bits) ^ (keys.descend ? -1 : 0);
}

/* The key bits and then the position, as one number. */
static inline int64_t mf_composite_key_at(mf_keys keys, int32_t position)
{
    return mf_key_bits_at(keys, position) * ((int64_t)1 << 32) + position;
}

/* Puts `position` at a hole in a heap whose root sorts last, or further down. */
static inline void mf_sift_down(int32_t *heap, int64_t count, int64_t hole, int32_t position, mf_keys keys)
{
    const int64_t own = mf_composite_key_at(keys, position);
    for (int64_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < count &&
                 mf_composite_key_at(keys, heap[child + 1]) > mf_composite_key_at(keys, heap[child]);
        if (mf_composite_key_at(keys, heap[child]) < own)
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = position;
}

static inline void mf_make_heap(int32_t *heap, int64_t count, mf_keys keys)
{
    for (int64_t at = count / 2 - 1; at >= 0; at--)
        mf_sift_down(heap, count, at, heap[at], keys);
}

static inline void mf_heapsort(int32_t *order, int64_t count, mf_keys keys)
{
    mf_make_heap(order, count, keys);
    while (--count > 0) {
        const int32_t displaced = order[count];
        order[count] = order[0];
        mf_sift_down(order, count, 0, displaced, keys);
    }
}

/* `heap` holds the row's first positions, and each later one that is better replaces the worst. Few are, so
 * most vectors are passed over. */
static inline void mf_keep_best(int32_t *heap, int64_t kept, mf_keys keys)
{
    mf_make_heap(heap, kept, keys);
    int32_t worst = mf_key_bits_at(keys, heap[0]);
    for (int64_t first = kept; first < keys.length; first += MF_LANES) {
        const int lanes = mf_lanes(keys.length - first);
        const mf_ivec bits = mf_load_key_bits(&keys, first, lanes);
        if (!mf_any((bits < worst) & mf_live(lanes)))
            continue;
        for (int lane = 0; lane < lanes; lane++)
            if (bits[lane] < worst) {
                mf_sift_down(heap, kept, 0, (int32_t)(first + lane), keys);
                worst = mf_key_bits_at(keys, heap[0]);
            }
    }
}

enum { MF_LONGEST_COUNTED = 4 * MF_LANES }; /* a round figure */

/* Each position goes after as many others as precede it. */
static inline void mf_sort_by_counting(int32_t *order, int count, mf_keys keys)
{
    int32_t bits[MF_LONGEST_COUNTED], positions[MF_LONGEST_COUNTED];
    for (int at = 0; at < count; at++) {
        positions[at] = order[at];
        bits[at] = mf_key_bits_at(keys, order[at]);
    }
    for (int first = 0; first < count; first += MF_LANES) {
        const int lanes = mf_lanes(count - first);
        const mf_composite_keys own = {mf_load(bits + first, lanes), mf_load(positions + first, lanes)};
        mf_ivec places = {0};
        for (int other = 0; other < count; other++)
            places -=
                mf_precedes((mf_composite_keys){mf_splat(bits[other]), mf_splat(positions[other])}, own);
        for (int lane = 0; lane < lanes; lane++)
            order[places[lane]] = positions[first + lane];
    }
}

/* The median composite key of three elements. They avoid the ends, which partitioning leaves untypical. */
static inline int64_t mf_choose_pivot(const int32_t *order, int64_t count, mf_keys keys)
{
    const int64_t a = mf_composite_key_at(keys, order[count / 4]),
                  b = mf_composite_key_at(keys, order[count / 2]),
                  c = mf_composite_key_at(keys, order[count / 4 * 3]);
    const int64_t low = mf_least(a, b), high = mf_least(a < b ? b : a, c);
    return low > high ? low : high;
}

/* Moves those that precede the pivot to the front, with no branch, and counts them. */
static inline int64_t mf_partition(int32_t *order, int64_t count, int64_t pivot, mf_keys keys)
{
    int64_t before = 0;
    for (int64_t at = 0; at < count; at++) {
        const int32_t position = order[at];
        order[at] = order[before];
        order[before] = position;
        before += mf_composite_key_at(keys, position) < pivot;
    }
    return before;
}

/* A heapsort takes over after `levels` partitions, so no order of keys makes it quadratic. */
static inline void mf_quicksort(int32_t *order, int64_t count, int levels, mf_keys keys)
{
    if (count <= MF_LONGEST_COUNTED) {
        mf_sort_by_counting(order, (int)count, keys);
    } else if (levels == 0) {
        mf_heapsort(order, count, keys);
    } else {
        const int64_t before = mf_partition(order, count, mf_choose_pivot(order, count, keys), keys);
        mf_quicksort(order, before, levels - 1, keys);
        mf_quicksort(order + before, count - before, levels - 1, keys);
    }
}

MF_ROUTINE void mf_order_many_keys(int32_t *order, int64_t kept, const mf_keys *keys)
{
    if (kept == 0)
        return;
    for (int64_t at = 0; at < kept; at++)
        order[at] = (int32_t)at;
    if (kept < keys->length)
        mf_keep_best(order, kept, *keys);
    const int bits = 64 - __builtin_clzll((uint64_t)kept);
    mf_quicksort(order, kept, 2 * bits, *keys);
}

#endif
