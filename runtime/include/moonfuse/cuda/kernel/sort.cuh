/* Sorting a row of keys, as the positions that put it in order. A warp or a block does it together, in place.
 *
 * An element's *composite key* is one number, made of its key bits and then its position, that rises in the
 * wanted order. No two are equal, so every method gives the one stable order. */
#ifndef MOONFUSE_CUDA_KERNEL_SORT_CUH
#define MOONFUSE_CUDA_KERNEL_SORT_CUH

#include "moonfuse/cuda/kernel/accumulate.cuh"

/* clang-format off */
struct mf_earliest { uint64_t key; };
MF_DEVICE void mf_join(mf_earliest *own, mf_earliest other) { own->key = other.key < own->key ? other.key : own->key; }
MF_DEVICE mf_earliest mf_from_lane(mf_earliest own, int distance) { return {mf_from_lane(own.key, distance)}; }

struct mf_sorting_warp {
    static MF_DEVICE mf_iterations share(int64_t count) { return mf_lanes_of_warp(count); }
    static MF_DEVICE int warp() { return 0; }
    static MF_DEVICE int warps() { return 1; }
    static MF_DEVICE void meet() { __syncwarp(); }
    template <typename Running> static MF_DEVICE void join(Running *running) { mf_join_lanes(running); }
};

struct mf_sorting_block {
    static MF_DEVICE mf_iterations share(int64_t count) { return mf_threads_of_block(count); }
    static MF_DEVICE int warp() { return mf_warp(); }
    static MF_DEVICE int warps() { return mf_warp_count(); }
    static MF_DEVICE void meet() { __syncthreads(); }
    template <typename Running> static MF_DEVICE void join(Running *running) { mf_join_threads(running); }
};
/* clang-format on */

MF_DEVICE uint32_t mf_key_bits_of(int32_t key)
{
    return (uint32_t)key ^ 0x80000000U;
}

/* The two zeros have the same key bits, and so have all NaNs. */
MF_DEVICE uint32_t mf_key_bits_of(float key)
{
    const int32_t bits = __float_as_int(key), size = bits & INT32_MAX;
    return mf_key_bits_of(key != key ? INT32_MAX : bits < 0 ? -size : size);
}

template <typename Key> struct mf_keys {
    const Key *start;
    int64_t length;
    bool descend;

    MF_DEVICE uint64_t composite_key(int64_t position) const
    {
        const uint32_t bits = mf_key_bits_of(start[position]);
        return (uint64_t)(descend ? ~bits : bits) << 32 | (uint64_t)position;
    }
};

template <typename Team, typename Keys>
MF_DEVICE void mf_pick_one_by_one(int32_t *order, int64_t kept, Keys keys)
{
    uint64_t least = 0;
    for (int64_t place = 0; place < kept; place++) {
        mf_earliest next = {~(uint64_t)0};
        for (const int64_t at : Team::share(keys.length))
            if (keys.composite_key(at) >= least)
                mf_join(&next, mf_earliest{keys.composite_key(at)});
        Team::join(&next);
        if (Team::warp() == 0 && mf_lane() == 0)
            order[place] = (int32_t)(uint32_t)next.key;
        least = next.key + 1;
    }
}

/* Of this thread's share. */
template <typename Team, typename Keys> MF_DEVICE int32_t mf_count_below(Keys keys, uint64_t bound)
{
    int32_t count = 0;
    for (const int64_t at : Team::share(keys.length))
        count += keys.composite_key(at) < bound;
    return count;
}

/* A composite key that just `kept` elements are below, found a bit at a time. Unless keys tie at the bound,
 * this ends long before the bits of the position. */
template <typename Team, typename Keys> MF_DEVICE uint64_t mf_find_bound(int64_t kept, Keys keys)
{
    uint64_t bound = 0;
    for (uint64_t bit = (uint64_t)1 << 63; bit > 0; bit /= 2) {
        mf_int_sum_of below = {mf_count_below<Team>(keys, bound | bit)};
        Team::join(&below);
        bound |= below.value <= kept ? bit : 0;
        if (below.value == kept)
            break;
    }
    return bound;
}

/* The sum of `own` over the team's earlier threads. */
template <typename Team> MF_DEVICE int32_t mf_sum_before(int32_t own)
{
    int32_t sum = own;
    for (int distance = 1; distance < MF_WARP; distance *= 2) {
        const int32_t earlier = __shfl_up_sync(MF_ALL_LANES, sum, distance);
        sum += mf_lane() >= distance ? earlier : 0;
    }
    for (int warp = 0; warp + 1 < Team::warps(); warp++) {
        mf_int_sum_of of_warp = {Team::warp() == warp ? own : 0};
        Team::join(&of_warp);
        sum += Team::warp() > warp ? of_warp.value : 0;
    }
    return sum - own;
}

/* Lists the first `kept` elements, in no order yet. */
template <typename Team, typename Keys> MF_DEVICE void mf_list_best(int32_t *order, int64_t kept, Keys keys)
{
    const uint64_t bound = mf_find_bound<Team>(kept, keys);
    int32_t place = mf_sum_before<Team>(mf_count_below<Team>(keys, bound));
    for (const int64_t at : Team::share(keys.length))
        if (keys.composite_key(at) < bound)
            order[place++] = (int32_t)at;
}

/* One round of a sorting network: each place that lacks the bit `half` meets the one that differs by `flip`.
 */
template <typename Team, typename Keys>
MF_DEVICE void mf_exchange(int32_t *order, int64_t count, Keys keys, int64_t half, int64_t flip)
{
    Team::meet();
    for (const int64_t pair : Team::share((count + half) / 2)) {
        const int64_t low = 2 * pair - (pair & (half - 1)), high = low ^ flip;
        if (high >= count)
            continue;
        const int32_t first = order[low], second = order[high];
        if (keys.composite_key(second) < keys.composite_key(first)) {
            order[low] = second;
            order[high] = first;
        }
    }
}

/* Every exchange of this form of the network moves the earlier element down. So places past the end would
 * never move if they sorted last, and `count` need not be a power of two. */
template <typename Team, typename Keys>
MF_DEVICE void mf_bitonic_sort(int32_t *order, int64_t count, Keys keys)
{
    for (int64_t run = 1; run < count; run *= 2) {
        mf_exchange<Team>(order, count, keys, run, 2 * run - 1);
        for (int64_t half = run / 2; half > 0; half /= 2)
            mf_exchange<Team>(order, count, keys, half, half);
    }
}

/* Writes the first `kept` positions, which must be no more than `length`. */
template <typename Team, typename Key>
MF_DEVICE void mf_sort_row(int32_t *order, int64_t kept, const Key *start, int64_t length, bool descend)
{
    enum { FEW = 16 }; /* a round figure: finding a bound takes about as many passes */
    const mf_keys<Key> keys = {start, length, descend};
    if (kept <= FEW) {
        mf_pick_one_by_one<Team>(order, kept, keys);
        return;
    }
    if (kept < length)
        mf_list_best<Team>(order, kept, keys);
    else
        for (const int64_t at : Team::share(length))
            order[at] = (int32_t)at;
    mf_bitonic_sort<Team>(order, kept, keys);
}

#endif
