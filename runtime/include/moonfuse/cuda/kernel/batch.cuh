/* Filling buffers out to their buckets: see step.h. */
#ifndef MOONFUSE_CUDA_KERNEL_BATCH_CUH
#define MOONFUSE_CUDA_KERNEL_BATCH_CUH

#include "moonfuse/cuda/kernel/iterations.cuh"

/* Gathers a step's inputs from a dataset that stays on the device, or from its upload. */
MF_KERNEL(MF_LOADING_THREADS) mf_load_batch(const mf_device_step *step)
{
    constexpr int THREADS = MF_LOADING_THREADS, LOADS = 8;
    for (const int64_t index : mf_blocks_of_grid(step->piece_count)) {
        const mf_device_piece piece = step->pieces[index];
        for (int first = (int)threadIdx.x; first < piece.count; first += LOADS * THREADS) {
            int32_t loaded[LOADS]; /* before any store, which might otherwise have to be waited for */
#pragma unroll
            for (int k = 0, at = first; k < LOADS; k++, at += THREADS)
                loaded[k] = piece.from && at < piece.count ? piece.from[at] + piece.added : 0;
#pragma unroll
            for (int k = 0, at = first; k < LOADS; k++, at += THREADS)
                if (at < piece.count)
                    piece.to[at] = loaded[k];
        }
    }
}

/* cuBLAS will read `buffer` up to its bucket. */
template <typename T> MF_DEVICE void mf_clear_spare(T *buffer, int64_t count, int64_t bucket)
{
    if (blockIdx.y == 0)
        for (const int64_t at : mf_threads_of_grid(bucket - count))
            buffer[count + at] = 0;
}

#endif
