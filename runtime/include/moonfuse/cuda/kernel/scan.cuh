/* How a block goes through a scan. It takes up to SLOTS sequences through their steps together, with a TEAM
 * of threads for each. */
#ifndef MOONFUSE_CUDA_KERNEL_SCAN_CUH
#define MOONFUSE_CUDA_KERNEL_SCAN_CUH

#include "moonfuse/cuda/kernel/elementwise.cuh"
#include "moonfuse/cuda/kernel/iterations.cuh"

struct mf_sequence {
    int64_t first_row, length; /* the row of its first step; the length is 0 in a free slot */
};

template <int SLOTS, int TEAM> struct mf_scan {
    mf_sequence *active; /* in shared memory */
    int64_t next, sequences;
    int direction;
    int64_t done, longest; /* steps of the current sequences */
    int leader;            /* a slot that has a step whenever any has */

    MF_DEVICE int slot() const
    {
        return (int)(threadIdx.x / TEAM);
    }

    MF_DEVICE mf_iterations threads_of_team(int64_t count) const
    {
        return {threadIdx.x % TEAM, TEAM, count};
    }

    MF_DEVICE bool has_step(int slot) const
    {
        return slot < SLOTS && done < active[slot].length;
    }

    MF_DEVICE int64_t row(int slot) const
    {
        return active[slot].first_row + direction * done;
    }
};

template <int SLOTS, int TEAM> MF_DEVICE mf_scan<SLOTS, TEAM> mf_start_scan(int64_t sequences, int direction)
{
    __shared__ mf_sequence active[SLOTS];
    return {active, (int64_t)blockIdx.x * SLOTS, sequences, direction, 0, 0, 0};
}

template <int SLOTS, int TEAM, typename FirstRow, typename Length>
MF_DEVICE void mf_take_sequences(mf_scan<SLOTS, TEAM> *scan, FirstRow first_row, Length length)
{
    __syncthreads();
    const int64_t sequence = scan->next + threadIdx.x;
    if (threadIdx.x < SLOTS) {
        const int64_t steps = sequence < scan->sequences ? length(sequence) : 0;
        scan->active[threadIdx.x] = {
            steps == 0 ? 0 : first_row(sequence) + (scan->direction > 0 ? 0 : steps - 1), steps};
    }
    __syncthreads();
    scan->next += (int64_t)gridDim.x * SLOTS;
    scan->done = scan->longest = 0;
    for (int slot = 0; slot < SLOTS; slot++)
        if (scan->active[slot].length > scan->longest) {
            scan->longest = scan->active[slot].length;
            scan->leader = slot;
        }
}

/* False when all is done. */
template <int SLOTS, int TEAM, typename FirstRow, typename Length>
MF_DEVICE bool mf_next_step(mf_scan<SLOTS, TEAM> *scan, FirstRow first_row, Length length)
{
    for (scan->done++; scan->done >= scan->longest; mf_take_sequences(scan, first_row, length))
        if (scan->next >= scan->sequences)
            return false;
    return true;
}

#endif
