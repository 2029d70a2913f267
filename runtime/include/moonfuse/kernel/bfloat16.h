/* Products in bfloat16, the upper half of a float. A lane holds a pair of them, and sums are floats.
 * Without AVX-512 BF16 they are emulated, with the same rounding. */
#ifndef MOONFUSE_KERNEL_BFLOAT16_H
#define MOONFUSE_KERNEL_BFLOAT16_H

#include "moonfuse/kernel/vector.h"

typedef uint16_t mf_bfloat16;
typedef uint16_t mf_bfloat16s __attribute__((vector_size(MF_LANES * sizeof(uint16_t)), may_alias));

#ifdef __AVX512BF16__

MF_INLINE mf_bfloat16s mf_round_to_bfloat16(mf_vec x)
{
    return (mf_bfloat16s)_mm512_cvtneps_pbh(x);
}

MF_INLINE mf_vec mf_pair(mf_vec low, mf_vec high)
{
    const mf_ivec interleaved = mf_iota(MF_LANES << 16, 1 << 16 | 1);
    return (mf_vec)_mm512_permutexvar_epi16((__m512i)interleaved, (__m512i)_mm512_cvtne2ps_pbh(high, low));
}

MF_INLINE mf_vec mf_add_pair_products(mf_vec a, mf_vec b, mf_vec sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

#else

#define MF_UPPER_HALF 0xFFFF0000U

/* To the nearest, and ties to even. A NaN is made quiet, since its other bits may all be in the lower half.
 */
MF_INLINE mf_uvec mf_round_to_upper_half(mf_vec x)
{
    const mf_uvec bits = (mf_uvec)x, rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (mf_uvec)mf_blend(mf_is_nan(x), (mf_vec)(bits | 1U << 22), (mf_vec)rounded) & MF_UPPER_HALF;
}

MF_INLINE mf_bfloat16s mf_round_to_bfloat16(mf_vec x)
{
    return __builtin_convertvector(mf_round_to_upper_half(x) >> 16, mf_bfloat16s);
}

MF_INLINE mf_vec mf_pair(mf_vec low, mf_vec high)
{
    return (mf_vec)(mf_round_to_upper_half(low) >> 16 | mf_round_to_upper_half(high));
}

MF_INLINE mf_vec mf_add_pair_products(mf_vec a, mf_vec b, mf_vec sum)
{
    sum = mf_fma((mf_vec)((mf_uvec)a & MF_UPPER_HALF), (mf_vec)((mf_uvec)b & MF_UPPER_HALF), sum);
    return mf_fma((mf_vec)((mf_uvec)a << 16), (mf_vec)((mf_uvec)b << 16), sum);
}

#endif

#endif
