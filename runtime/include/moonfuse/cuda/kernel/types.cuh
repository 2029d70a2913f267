/* The types that cuBLAS's operands may be stored in, besides float. No kernel reads one. */
#ifndef MOONFUSE_CUDA_KERNEL_TYPES_CUH
#define MOONFUSE_CUDA_KERNEL_TYPES_CUH

/* The upper half of a float. */
struct mf_bfloat16 {
    unsigned short bits;

    /* To the nearest, ties to even. A NaN is made quiet, since its other bits may all be in the lower half.
     */
    MF_DEVICE void operator=(float x)
    {
        const uint32_t wide = __float_as_uint(x);
        bits = (unsigned short)((x != x ? wide | 1U << 22 : wide + 0x7FFF + (wide >> 16 & 1)) >> 16);
    }
};

#endif
