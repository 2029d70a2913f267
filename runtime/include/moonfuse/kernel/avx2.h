/* AVX2's part of vector.h, which says what these mean. */
#ifndef MOONFUSE_KERNEL_AVX2_H
#define MOONFUSE_KERNEL_AVX2_H

#define MF_LANES 8
#define MF_EACH_LANE(F) F(0), F(1), F(2), F(3), F(4), F(5), F(6), F(7)

#include "moonfuse/kernel/types.h"
#include "moonfuse/kernel/x86.h"

MF_INLINE __m256i mf_first_lanes(int lanes)
{
    return (__m256i)((mf_ivec){MF_EACH_LANE()} < lanes);
}

/* Masked moves are slow on some processors, so a whole vector is moved without one. */
MF_INLINE mf_vec mf_load_part(const void *from, int lanes)
{
    if (__builtin_expect(lanes == MF_LANES, 1))
        return _mm256_loadu_ps(from);
    return _mm256_maskload_ps(from, mf_first_lanes(lanes));
}

/* On AMD's processors a masked store takes longer than three plain ones. */
MF_INLINE void mf_store_in_pieces(char *to, mf_vec x, int lanes)
{
    __m128 rest = _mm256_castps256_ps128(x);
    if (lanes & 4) {
        _mm_storeu_ps((float *)to, rest);
        rest = _mm256_extractf128_ps(x, 1);
    }
    if (lanes & 2) {
        _mm_storeu_si64(to + (lanes & 4) * sizeof(float), (__m128i)rest);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (lanes & 1)
        _mm_storeu_si32(to + (lanes & 6) * sizeof(float), (__m128i)rest);
}

MF_INLINE void mf_store_part(void *to, mf_vec x, int lanes)
{
    if (__builtin_expect(lanes == MF_LANES, 1))
        _mm256_storeu_ps(to, x);
    else
        mf_store_in_pieces(to, x, lanes);
}

MF_INLINE void mf_store_past_cache(float *aligned, mf_vec x)
{
    _mm256_stream_ps(aligned, x);
}

MF_INLINE mf_vec mf_fma(mf_vec a, mf_vec b, mf_vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

MF_INLINE mf_vec mf_sqrt_vec(mf_vec x)
{
    return _mm256_sqrt_ps(x);
}

MF_INLINE mf_vec mf_floor_vec(mf_vec x)
{
    return _mm256_floor_ps(x);
}

MF_INLINE bool mf_any(mf_ivec mask)
{
    return _mm256_movemask_ps((__m256)mask) != 0;
}

MF_INLINE mf_vec mf_permute(mf_vec x, mf_ivec from)
{
    return _mm256_permutevar8x32_ps(x, (__m256i)from);
}

MF_INLINE void mf_zip(mf_vec a, mf_vec b, mf_vec *pair)
{
    const mf_vec low = _mm256_unpacklo_ps(a, b);
    const mf_vec high = _mm256_unpackhi_ps(a, b);
    pair[0] = _mm256_permute2f128_ps(low, high, 0x20);
    pair[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

MF_INLINE mf_vec mf_at_most(mf_vec x, float limit)
{
    return _mm256_min_ps(_mm256_set1_ps(limit), x);
}

MF_INLINE mf_vec mf_at_least(mf_vec x, float limit)
{
    return _mm256_max_ps(_mm256_set1_ps(limit), x);
}

MF_INLINE mf_dvec mf_widen_low(mf_vec x)
{
    return _mm256_cvtps_pd(_mm256_castps256_ps128(x));
}

MF_INLINE mf_dvec mf_widen_high(mf_vec x)
{
    return _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1));
}

MF_INLINE mf_vec mf_narrow(mf_dvec low, mf_dvec high)
{
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}

#endif
