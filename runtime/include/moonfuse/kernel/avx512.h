/* AVX-512's part of vector.h, which says what these mean. */
#ifndef MOONFUSE_KERNEL_AVX512_H
#define MOONFUSE_KERNEL_AVX512_H

#define MF_LANES 16
#define MF_EACH_LANE(F) \
    F(0), F(1), F(2), F(3), F(4), F(5), F(6), F(7), F(8), F(9), F(10), F(11), F(12), F(13), F(14), F(15)

#include "moonfuse/kernel/types.h"
#include "moonfuse/kernel/x86.h"

/* A builtin also takes a vector for the lanes that its mask leaves out, that mask (-1 for all), and often a
 * way to round. */
#define MF_EVERY_LANE (mf_vec){0}, -1
#define MF_USUAL_ROUNDING 4

typedef float mf_half_vec __attribute__((vector_size(32)));
typedef double mf_half_dvec __attribute__((vector_size(32)));

#define MF_HALF_OF(x, WHICH)                                             \
    (mf_half_vec) MF_EITHER(_mm512_extractf64x4_pd((__m512d)(x), WHICH), \
                            __builtin_ia32_extractf64x4_mask((mf_dvec)(x), WHICH, (mf_half_dvec){0}, -1))

MF_INLINE mf_vec mf_with_upper_half(mf_half_vec low, mf_half_vec high)
{
    const mf_dvec first = MF_EITHER(_mm512_castpd256_pd512, __builtin_ia32_pd512_256pd)((mf_half_dvec)low);
    return (mf_vec)MF_EITHER(_mm512_insertf64x4(first, (mf_half_dvec)high, 1),
                             __builtin_ia32_insertf64x4_mask(first, (mf_half_dvec)high, 1, (mf_dvec){0}, -1));
}

MF_INLINE uint16_t mf_first_lanes(int lanes)
{
    return (uint16_t)((1U << lanes) - 1);
}

/* A masked load must wait for any masked store to its 64 bytes, even one to other lanes. Rows of half a
 * vector, which lie side by side, need no mask. */
typedef mf_half_vec mf_unaligned_half __attribute__((aligned(4), may_alias));
#define MF_IS_HALF(lanes) (__builtin_constant_p(lanes) && (lanes) == MF_LANES / 2)

MF_INLINE mf_vec mf_load_part(const void *from, int lanes)
{
    if (MF_IS_HALF(lanes))
        return mf_with_upper_half(*(const mf_unaligned_half *)from, (mf_half_vec){0});
    return MF_EITHER(_mm512_maskz_loadu_ps(mf_first_lanes(lanes), from),
                     __builtin_ia32_loadups512_mask(from, (mf_vec){0}, mf_first_lanes(lanes)));
}

MF_INLINE void mf_store_part(void *to, mf_vec x, int lanes)
{
    if (MF_IS_HALF(lanes))
        *(mf_unaligned_half *)to = MF_HALF_OF(x, 0);
    else
        MF_EITHER(_mm512_mask_storeu_ps(to, mf_first_lanes(lanes), x),
                  __builtin_ia32_storeups512_mask(to, x, mf_first_lanes(lanes)));
}

MF_INLINE void mf_store_past_cache(float *aligned, mf_vec x)
{
    MF_EITHER(_mm512_stream_ps(aligned, x), __builtin_ia32_movntps512(aligned, x));
}

MF_INLINE mf_vec mf_fma(mf_vec a, mf_vec b, mf_vec c)
{
    return MF_EITHER(_mm512_fmadd_ps(a, b, c),
                     __builtin_ia32_vfmaddps512_mask(a, b, c, -1, MF_USUAL_ROUNDING));
}

MF_INLINE mf_vec mf_sqrt_vec(mf_vec x)
{
    return MF_EITHER(_mm512_sqrt_ps(x), __builtin_ia32_sqrtps512_mask(x, MF_EVERY_LANE, MF_USUAL_ROUNDING));
}

MF_INLINE mf_vec mf_floor_vec(mf_vec x)
{
    enum { DOWNWARD = 1 };
    return MF_EITHER(_mm512_floor_ps(x),
                     __builtin_ia32_rndscaleps_mask(x, DOWNWARD, MF_EVERY_LANE, MF_USUAL_ROUNDING));
}

MF_INLINE bool mf_any(mf_ivec mask)
{
    return MF_EITHER(_mm512_test_epi32_mask((__m512i)mask, (__m512i)mask),
                     __builtin_ia32_ptestmd512(mask, mask, -1)) != 0;
}

MF_INLINE mf_vec mf_permute(mf_vec x, mf_ivec from)
{
    return MF_EITHER(_mm512_permutexvar_ps((__m512i)from, x),
                     __builtin_ia32_permvarsf512_mask(x, from, MF_EVERY_LANE));
}

/* As mf_permute, from the lanes of `a` followed by those of `b`. */
MF_INLINE mf_vec mf_permute_two(mf_vec a, mf_vec b, mf_ivec from)
{
    return MF_EITHER(_mm512_permutex2var_ps(a, (__m512i)from, b),
                     __builtin_ia32_vpermt2varps512_mask(from, a, b, -1));
}

MF_INLINE void mf_zip(mf_vec a, mf_vec b, mf_vec *pair)
{
    const mf_ivec lane = {MF_EACH_LANE()};
    const mf_ivec from = (lane >> 1) + (lane & 1) * MF_LANES;
    pair[0] = mf_permute_two(a, b, from);
    pair[1] = mf_permute_two(a, b, from + MF_LANES / 2);
}

MF_INLINE mf_vec mf_at_most(mf_vec x, float limit)
{
    const mf_vec limits = limit - (mf_vec){0};
    return MF_EITHER(_mm512_min_ps(limits, x),
                     __builtin_ia32_minps512_mask(limits, x, MF_EVERY_LANE, MF_USUAL_ROUNDING));
}

MF_INLINE mf_vec mf_at_least(mf_vec x, float limit)
{
    const mf_vec limits = limit - (mf_vec){0};
    return MF_EITHER(_mm512_max_ps(limits, x),
                     __builtin_ia32_maxps512_mask(limits, x, MF_EVERY_LANE, MF_USUAL_ROUNDING));
}

MF_INLINE mf_dvec mf_widen(mf_half_vec x)
{
    return MF_EITHER(_mm512_cvtps_pd(x),
                     __builtin_ia32_cvtps2pd512_mask(x, (mf_dvec){0}, -1, MF_USUAL_ROUNDING));
}

MF_INLINE mf_dvec mf_widen_low(mf_vec x)
{
    return mf_widen(MF_HALF_OF(x, 0));
}

MF_INLINE mf_dvec mf_widen_high(mf_vec x)
{
    return mf_widen(MF_HALF_OF(x, 1));
}

MF_INLINE mf_half_vec mf_narrow_half(mf_dvec x)
{
    return MF_EITHER(_mm512_cvtpd_ps(x),
                     __builtin_ia32_cvtpd2ps512_mask(x, (mf_half_vec){0}, -1, MF_USUAL_ROUNDING));
}

MF_INLINE mf_vec mf_narrow(mf_dvec low, mf_dvec high)
{
    return mf_with_upper_half(mf_narrow_half(low), mf_narrow_half(high));
}

#endif
