/* Making, loading and storing vectors. `lanes` says how many of a vector's lanes are live, from the first.
 *
 * Each instruction set has a file with the few things that vector extensions cannot say:
 *   MF_LANES, MF_EACH_LANE(F)      the floats in a vector, and the list F(0), F(1), ...
 *   mf_load_part, mf_store_part    move the live lanes, and touch no other memory
 *   mf_store_past_cache            writes a whole vector to memory
 *   mf_finish_stores               lets other threads see those
 *   mf_fma(a, b, c)                a * b + c, rounded once
 *   mf_sqrt_vec, mf_floor_vec      as in libm
 *   mf_at_most, mf_at_least        bound a vector by a float, and let NaN through
 *   mf_zip(a, b, pair)             gives the pair a[0], b[0], a[1], b[1], ...
 *   mf_any(mask)                   whether any lane is set
 *   mf_permute(x, from)            x[from[0]], x[from[1]], ...
 *   mf_widen_low, mf_widen_high    half of the lanes as doubles; mf_narrow puts them back
 *   mf_flush_denormals()           makes this thread treat denormals as 0, as they are many times slower. It
 *                                  returns what mf_restore_denormals needs */
#ifndef MOONFUSE_KERNEL_VECTOR_H
#define MOONFUSE_KERNEL_VECTOR_H

#if defined(__AVX512F__)
#include "moonfuse/kernel/avx512.h"
#elif defined(__AVX2__) && defined(__FMA__)
#include "moonfuse/kernel/avx2.h"
#elif defined(__aarch64__)
#include "moonfuse/kernel/neon.h"
#else
#error "generated code needs AVX-512, AVX2 or NEON: compile it with the flags in its Makefile"
#endif

MF_INLINE int mf_lanes(int64_t remaining)
{
    return remaining < MF_LANES ? (int)remaining : MF_LANES;
}

/* first, first + stride, ..., modulo 2^32. */
MF_INLINE mf_ivec mf_iota(int64_t first, int64_t stride)
{
    return (mf_ivec)((mf_uvec){MF_EACH_LANE()} * (uint32_t)stride + (uint32_t)first);
}

/* The mask of the live lanes. */
MF_INLINE mf_ivec mf_live(int lanes)
{
    return (mf_ivec){MF_EACH_LANE()} < lanes;
}

MF_INLINE mf_ivec mf_is_nan(mf_vec x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/* The lanes of `a` where the mask is set, and of `b` elsewhere. */
MF_INLINE mf_ivec mf_blend_ivec(mf_ivec mask, mf_ivec a, mf_ivec b)
{
#if MF_LANES == 8 /* for the other instruction sets, compilers find the blend by themselves */
    return (mf_ivec)_mm256_blendv_ps((mf_vec)b, (mf_vec)a, (mf_vec)mask);
#else
    return (mask & a) | (~mask & b);
#endif
}

MF_INLINE mf_vec mf_blend(mf_ivec mask, mf_vec a, mf_vec b)
{
    return (mf_vec)mf_blend_ivec(mask, (mf_ivec)a, (mf_ivec)b);
}

/* Of MF_LANES vectors that lie `stride` vectors apart. Each round of zips moves one bit of a row's number
 * into its lanes' numbers. */
MF_INLINE void mf_transpose_square(mf_vec *square, int stride)
{
    mf_vec rounds[2][MF_LANES];
    int last = 0;
#pragma GCC unroll 16
    for (int row = 0; row < MF_LANES; row++)
        rounds[0][row] = square[row * stride];
#pragma GCC unroll 4
    for (int bit = 1; bit < MF_LANES; bit *= 2, last = !last) {
#pragma GCC unroll 8
        for (int row = 0; row < MF_LANES / 2; row++)
            mf_zip(rounds[last][row], rounds[last][row + MF_LANES / 2], &rounds[!last][2 * row]);
    }
#pragma GCC unroll 16
    for (int row = 0; row < MF_LANES; row++)
        square[row * stride] = rounds[last][row];
}

/* AddressSanitizer cannot see into a masked move, so show it the two ends. */
MF_INLINE void mf_reveal_load(const void *start, int lanes)
{
#ifdef __SANITIZE_ADDRESS__
    const volatile char *bytes = start;
    if (lanes > 0)
        (void)(bytes[0] + bytes[lanes * sizeof(float) - 1]);
#endif
    (void)start, (void)lanes;
}

/* The same before a store, which may be to memory that holds nothing yet. */
MF_INLINE void mf_reveal_store(void *start, int lanes)
{
#ifdef __SANITIZE_ADDRESS__
    volatile char *bytes = start;
    if (lanes > 0)
        (void)(bytes[0] = 0, bytes[lanes * sizeof(float) - 1] = 0);
#endif
    (void)start, (void)lanes;
}

/* Lanes that run across short rows are picked out of whole vectors, which takes one permutation for each. */
#define MF_IS_SHORT(stride) (__builtin_constant_p(stride) && (stride) > 1 && (stride) <= MF_LANES / 2)

MF_INLINE mf_vec mf_pick_strided(const float *from, int stride, int lanes)
{
    const int span = (lanes - 1) * stride + 1;
    const mf_ivec wanted = mf_iota(0, stride);
    mf_vec picked = {0};
    mf_reveal_load(from, span);
#pragma GCC unroll 8
    for (int first = 0; first < span; first += MF_LANES) {
        const mf_vec part = mf_load_part(from + first, mf_lanes(span - first));
        picked =
            mf_blend((wanted >= first) & mf_live(lanes), mf_permute(part, wanted & (MF_LANES - 1)), picked);
    }
    return picked;
}

#define MF_THE_SCALAR(lane) x
#define MF_STRIDED_ELEMENT(lane) from[(lane)*stride]

/* Strided loads gather by hand: the processors' own gathers are slower, and take only 32-bit offsets. */
#define MF_DEFINE_MOVES(SUFFIX, VECTOR, SCALAR)                                               \
    typedef VECTOR mf_unaligned_##SUFFIX __attribute__((aligned(4)));                         \
    MF_INLINE VECTOR mf_splat_##SUFFIX(SCALAR x)                                              \
    {                                                                                         \
        return (VECTOR){MF_EACH_LANE(MF_THE_SCALAR)};                                         \
    }                                                                                         \
    MF_INLINE VECTOR mf_load_##SUFFIX(const SCALAR *from, int lanes)                          \
    {                                                                                         \
        if (__builtin_constant_p(lanes) && lanes == MF_LANES)                                 \
            return *(const mf_unaligned_##SUFFIX *)from;                                      \
        mf_reveal_load(from, lanes);                                                          \
        return (VECTOR)mf_load_part(from, lanes);                                             \
    }                                                                                         \
    MF_INLINE void mf_store_##SUFFIX(SCALAR *to, VECTOR x, int lanes)                         \
    {                                                                                         \
        mf_reveal_store(to, lanes);                                                           \
        if (__builtin_constant_p(lanes) && lanes == MF_LANES)                                 \
            *(mf_unaligned_##SUFFIX *)to = x;                                                 \
        else                                                                                  \
            mf_store_part(to, (mf_vec)x, lanes);                                              \
    }                                                                                         \
    MF_INLINE VECTOR mf_load_strided_##SUFFIX(const SCALAR *from, int64_t stride, int lanes)  \
    {                                                                                         \
        if (MF_IS_SHORT(stride) && (__builtin_constant_p(lanes) || lanes == MF_LANES))        \
            return (VECTOR)mf_pick_strided((const float *)from, (int)stride, lanes);          \
        if (lanes == MF_LANES)                                                                \
            return (VECTOR){MF_EACH_LANE(MF_STRIDED_ELEMENT)};                                \
        VECTOR x = {0};                                                                       \
        for (int lane = 0; lane < lanes; lane++)                                              \
            x[lane] = from[lane * stride];                                                    \
        return x;                                                                             \
    }                                                                                         \
    MF_INLINE void mf_store_strided_##SUFFIX(SCALAR *to, int64_t stride, VECTOR x, int lanes) \
    {                                                                                         \
        for (int lane = 0; lane < lanes; lane++)                                              \
            to[lane * stride] = x[lane];                                                      \
    }

MF_DEFINE_MOVES(vec, mf_vec, float)
MF_DEFINE_MOVES(ivec, mf_ivec, int32_t)

#define MF_VECTOR_OF(NAME, x) _Generic((x), float : NAME##_vec, int32_t : NAME##_ivec, int64_t : NAME##_ivec)

#define mf_splat(x) MF_VECTOR_OF(mf_splat, x)(x)

/* Spare lanes load as 0. A stride counts elements, and may be negative. */
#define mf_load(from, lanes) MF_VECTOR_OF(mf_load, *(from))(from, lanes)
#define mf_store(to, x, lanes) MF_VECTOR_OF(mf_store, *(to))(to, x, lanes)
#define mf_load_strided(from, stride, lanes) MF_VECTOR_OF(mf_load_strided, *(from))(from, stride, lanes)
#define mf_store_strided(to, stride, x, lanes) MF_VECTOR_OF(mf_store_strided, *(to))(to, stride, x, lanes)

/* For a walk down columns, which the processor cannot foresee: also asks for the part of this row that
 * lies two cache lines on, which a later walk will need. */
#define mf_load_ahead(from, lanes) (__builtin_prefetch((from) + 32), mf_load(from, lanes))

/* Runs of `length` elements with a gap after each, as where a loop goes through two axes of which only the
 * inner is contiguous. The first lane is element `position` of them all. A run is no shorter than a vector.
 */
typedef struct {
    int64_t position, length, gap;
} mf_runs;

MF_INLINE int mf_left_in_run(mf_runs runs)
{
    return mf_lanes(runs.length - (int64_t)((uint64_t)runs.position % (uint64_t)runs.length));
}

MF_INLINE mf_vec mf_load_runs(const float *from, mf_runs runs, int lanes)
{
    const int before = mf_left_in_run(runs);
    if (__builtin_expect(before >= lanes, 1))
        return mf_load(from, lanes);
    const mf_vec after = mf_load(from + before + runs.gap, lanes - before);
    return mf_blend(mf_live(before), mf_load(from, before),
                    mf_permute(after, mf_iota(-before, 1) & (MF_LANES - 1)));
}

MF_INLINE void mf_store_runs(float *to, mf_runs runs, mf_vec x, int lanes)
{
    const int before = mf_left_in_run(runs);
    mf_store(to, x, before < lanes ? before : lanes);
    if (__builtin_expect(before < lanes, 0))
        mf_store(to + before + runs.gap, mf_permute(x, mf_iota(before, 1) & (MF_LANES - 1)), lanes - before);
}

#endif
