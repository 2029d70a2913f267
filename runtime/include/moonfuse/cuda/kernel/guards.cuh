/* Keeping indices in range, and noticing the faults that make a step skip its update. */
#ifndef MOONFUSE_CUDA_KERNEL_GUARDS_CUH
#define MOONFUSE_CUDA_KERNEL_GUARDS_CUH

#include "moonfuse/cuda/kernel/iterations.cuh"
#include "moonfuse/faults.h"

MF_DEVICE int32_t mf_inside(int64_t at, int64_t size)
{
    return at >= 0 && at < size;
}

/* The nearest index in [0, size). */
MF_DEVICE int64_t mf_clamp(int64_t at, int64_t size)
{
    const int64_t below = at < size ? at : size - 1;
    return below > 0 ? below : 0;
}

MF_DEVICE int64_t mf_checked(int64_t index, int64_t size, const mf_device_step *step)
{
    if (!mf_inside(index, size))
        atomicOr(step->faults, MF_BAD_INDEX);
    return mf_clamp(index, size);
}

MF_DEVICE int32_t mf_require(bool holds, int fault, int32_t x, const mf_device_step *step)
{
    if (!holds)
        atomicOr(step->faults, fault);
    return x;
}

MF_DEVICE int32_t mf_checked_divisor(int32_t x, const mf_device_step *step)
{
    return mf_require(x != 0, MF_ZERO_DIVISOR, x, step);
}

MF_DEVICE int32_t mf_checked_mask(int32_t x, const mf_device_step *step)
{
    return mf_require(x == 0 || x == 1, MF_NOT_A_MASK, x, step);
}

MF_DEVICE int32_t mf_checked_fit(int32_t x, float real, const mf_device_step *step)
{
    return mf_require(fabsf((float)x - real) < 0x1p30F, MF_OVERFLOW, x, step);
}

MF_DEVICE void mf_watch(float x, const mf_device_step *step)
{
    if (!(fabsf(x) < INFINITY))
        atomicOr(step->faults, MF_NOT_FINITE);
}

/* The threads of a block agree, even if another block raises a fault while they look. */
MF_DEVICE bool mf_may_update(const mf_device_step *step)
{
    return !__syncthreads_or(*step->faults);
}

/* For a gradient that cuBLAS wrote. */
MF_KERNEL(MF_WATCHING_THREADS)
mf_watch_all(const mf_device_step *step, const float *__restrict__ values, int64_t count)
{
    for (const int64_t at : mf_threads_of_grid(count))
        mf_watch(values[at], step);
}

#endif
