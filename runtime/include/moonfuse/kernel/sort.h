/* Sorting a row of keys, as the positions that put it in order.
 *
 * Each key maps to its *key bits*, an integer that rises in the wanted order. Equal ones go by position, so
 * no two elements tie, and every method gives the one stable order. */
#ifndef MOONFUSE_KERNEL_SORT_H
#define MOONFUSE_KERNEL_SORT_H

#include "moonfuse/kernel/accumulate.h"
#include "moonfuse/kernel/threads.h"

typedef struct {
    const void *start;
    int64_t length;
    bool are_floats, descend;
} mf_keys;

/* Writes the first `kept` positions, which must be no more than `length`. The keys are floats or integers. */
#define mf_sort_row(order, kept, keys, length, descend) \
    mf_order_keys(order, kept,                          \
                  (mf_keys){keys, length,               \
                            _Generic(*(keys), float     \
                                     : true, default    \
                                     : false),          \
                            descend})

MF_ROUTINE void mf_order_many_keys(int32_t *order, int64_t kept, const mf_keys *keys);

enum { MF_INFINITY_BITS = 0x7F800000 };

/* The two zeros have the same key bits, and so have all NaNs. */
MF_INLINE mf_ivec mf_load_key_bits(const mf_keys *keys, int64_t first, int lanes)
{
    mf_ivec bits = keys->are_floats ? (mf_ivec)mf_load((const float *)keys->start + first, lanes)
                                    : mf_load((const int32_t *)keys->start + first, lanes);
    if (keys->are_floats) {
        const mf_ivec size = bits & INT32_MAX;
        bits =
            mf_blend_ivec(size > MF_INFINITY_BITS, mf_splat(INT32_MAX), mf_blend_ivec(bits < 0, -size, size));
    }
    return keys->descend ? ~bits : bits;
}

/* Every lane gets it. */
MF_INLINE mf_ivec mf_least_lane(mf_ivec x)
{
#pragma GCC unroll 4
    for (int distance = MF_LANES / 2; distance > 0; distance /= 2) {
        const mf_ivec other = mf_swap_int_lanes(x, distance);
#if MF_LANES == 8 /* where compilers cannot see through the blend in mf_minimum */
        x = (mf_ivec)_mm256_min_epi32((__m256i)x, (__m256i)other);
#else
        x = mf_minimum(x, other);
#endif
    }
    return x;
}

typedef struct {
    mf_ivec bits, position;
} mf_composite_keys;

MF_INLINE mf_ivec mf_precedes(mf_composite_keys a, mf_composite_keys b)
{
    return (a.bits < b.bits) | ((a.bits == b.bits) & (a.position < b.position));
}

/* The element that follows `last`, in every lane. It goes backward, so that the first of equals wins. */
MF_INLINE mf_composite_keys mf_find_next(const mf_keys *keys, mf_composite_keys last)
{
    mf_composite_keys best = {mf_splat(INT32_MAX), mf_splat(INT32_MAX)};
#pragma GCC unroll 2
    for (int64_t first = (keys->length - 1) / MF_LANES * MF_LANES; first >= 0; first -= MF_LANES) {
        const int lanes = mf_lanes(keys->length - first);
        const mf_composite_keys own = {mf_load_key_bits(keys, first, lanes), mf_iota(first, 1)};
        const mf_ivec wins = mf_live(lanes) & mf_precedes(last, own) & (own.bits <= best.bits);
        best = (mf_composite_keys){mf_blend_ivec(wins, own.bits, best.bits),
                                   mf_blend_ivec(wins, own.position, best.position)};
    }
    const mf_ivec least = mf_least_lane(best.bits);
    return (mf_composite_keys){
        least, mf_least_lane(mf_blend_ivec(best.bits == least, best.position, mf_splat(INT32_MAX)))};
}

/* A few of a short row are found one by one, which takes no branch that could be mispredicted. */
MF_INLINE void mf_order_keys(int32_t *order, int64_t kept, mf_keys keys)
{
    enum { FEW = 8, SHORT = 512 }; /* round figures */
    if (kept > FEW || keys.length > SHORT) {
        const mf_keys copy = keys; /* so that only this branch needs them in memory */
        mf_order_many_keys(order, kept, &copy);
        return;
    }
    mf_composite_keys last = {mf_splat(INT32_MIN), mf_splat(-1)};
#pragma GCC unroll 2
    for (int64_t at = 0; at < kept; at++) {
        last = mf_find_next(&keys, last);
        order[at] = last.position[0];
    }
}

#endif
