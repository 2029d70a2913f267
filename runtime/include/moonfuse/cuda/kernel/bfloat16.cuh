/* The operands of cuBLAS's products in bfloat16, the upper half of a float. No kernel reads one. */
#ifndef MOONFUSE_CUDA_KERNEL_BFLOAT16_CUH
#define MOONFUSE_CUDA_KERNEL_BFLOAT16_CUH

/* To the nearest, ties to even. A NaN is made quiet, since its other bits may all be in the lower half. */
MF_DEVICE float mf_to_bfloat16(float x)
{
    const uint32_t bits = __float_as_uint(x);
    return __uint_as_float((x != x ? bits | 1U << 22 : bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000U);
}

struct mf_bfloat16 {
    unsigned short bits;

    MF_DEVICE void operator=(float rounded)
    {
        bits = (unsigned short)(__float_as_uint(rounded) >> 16);
    }
};

#endif
