/* Products whose operands take 16 bits. A lane holds a pair of them, from two steps of the depth, and sums
 * are floats. Each type has three functions here, and the rest of the kernels' code is the same for all. */
#ifndef MOONFUSE_KERNEL_PAIRS_H
#define MOONFUSE_KERNEL_PAIRS_H

#include "moonfuse/kernel/vector.h"
#include "moonfuse/types.h"

typedef uint16_t mf_halves __attribute__((vector_size(MF_LANES * sizeof(uint16_t)), may_alias));

/* bfloat16 is the upper half of a float. Without AVX-512 BF16 it is emulated, with the same rounding. */

typedef uint16_t mf_bfloat16;

#ifdef __AVX512BF16__

MF_INLINE mf_halves mf_round_to_bfloat16(mf_vec x)
{
    return (mf_halves)_mm512_cvtneps_pbh(x);
}

MF_INLINE mf_vec mf_pair_bfloat16(mf_vec low, mf_vec high)
{
    const mf_ivec interleaved = mf_iota(MF_LANES << 16, 1 << 16 | 1);
    return (mf_vec)_mm512_permutexvar_epi16((__m512i)interleaved, (__m512i)_mm512_cvtne2ps_pbh(high, low));
}

MF_INLINE mf_vec mf_add_products_of_bfloat16(mf_vec a, mf_vec b, mf_vec sum)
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

MF_INLINE mf_halves mf_round_to_bfloat16(mf_vec x)
{
    return __builtin_convertvector(mf_round_to_upper_half(x) >> 16, mf_halves);
}

MF_INLINE mf_vec mf_pair_bfloat16(mf_vec low, mf_vec high)
{
    return (mf_vec)(mf_round_to_upper_half(low) >> 16 | mf_round_to_upper_half(high));
}

MF_INLINE mf_vec mf_add_products_of_bfloat16(mf_vec a, mf_vec b, mf_vec sum)
{
    sum = mf_fma((mf_vec)((mf_uvec)a & MF_UPPER_HALF), (mf_vec)((mf_uvec)b & MF_UPPER_HALF), sum);
    return mf_fma((mf_vec)((mf_uvec)a << 16), (mf_vec)((mf_uvec)b << 16), sum);
}

#endif

/* F(its mf_dtype, the ending of its functions' names, ...) for each of those types. */
#define MF_EACH_PAIRED_TYPE(F, ...) F(MF_BFLOAT16, bfloat16, __VA_ARGS__)

static inline bool mf_is_paired(mf_dtype operands)
{
    return operands != MF_FLOAT;
}

/* Runs a statement in which `paired_type` is a constant that equals `type`, so that its loops test nothing.
 */
#define MF_IF_TYPE(DTYPE, NAME, type, ...)  \
    if ((type) == DTYPE) {                  \
        const mf_dtype paired_type = DTYPE; \
        __VA_ARGS__;                        \
    }
#define MF_FOR_PAIRED_TYPE(type, ...) MF_EACH_PAIRED_TYPE(MF_IF_TYPE, type, __VA_ARGS__)

#define MF_RETURN_IF_TYPE(DTYPE, NAME, type, FUNCTION, ...) \
    if ((type) == DTYPE)                                    \
        return FUNCTION##NAME(__VA_ARGS__);

MF_INLINE mf_halves mf_round_to_halves(mf_vec x, mf_dtype type)
{
    MF_EACH_PAIRED_TYPE(MF_RETURN_IF_TYPE, type, mf_round_to_, x)
    __builtin_unreachable();
}

MF_INLINE mf_vec mf_pair(mf_vec low, mf_vec high, mf_dtype type)
{
    MF_EACH_PAIRED_TYPE(MF_RETURN_IF_TYPE, type, mf_pair_, low, high)
    __builtin_unreachable();
}

/* sum + a b, for operands of any type. */
MF_INLINE mf_vec mf_add_products(mf_vec a, mf_vec b, mf_vec sum, mf_dtype operands)
{
    MF_EACH_PAIRED_TYPE(MF_RETURN_IF_TYPE, operands, mf_add_products_of_, a, b, sum)
    return mf_fma(a, b, sum);
}

#endif
