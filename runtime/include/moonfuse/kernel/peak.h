/* The most that a team of threads can compute and move, for `explain --profile`. */
#ifndef MOONFUSE_KERNEL_PEAK_H
#define MOONFUSE_KERNEL_PEAK_H

#include "moonfuse/kernel.h"

/* Independent multiply-adds, all in registers. Gives this thread's operations. */
MF_INLINE double mf_burn_arithmetic(float *sink, mf_dtype operands)
{
    enum {
        CHAINS = MF_LANES == 8 ? 12 : 24, /* as many sums as a product's tile keeps in registers */
        ROUNDS = 200000,                  /* a round figure, which makes a trial far longer than a barrier */
    };
    const mf_vec factor = mf_splat(*sink);
    mf_vec sums[CHAINS];
#pragma GCC unroll 24
    for (int at = 0; at < CHAINS; at++)
        sums[at] = mf_splat((float)at);
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
        for (int at = 0; at < CHAINS; at++)
            sums[at] = mf_add_products(factor, factor, sums[at], operands);
    }
#pragma GCC unroll 24
    for (int at = 0; at < CHAINS; at++)
        *sink += sums[at][0] * factor[0];
    return (mf_is_paired(operands) ? 4.0 : 2.0) * MF_LANES * CHAINS * ROUNDS;
}

/* Reads and writes some floats. Gives this thread's bytes. */
static inline double mf_burn_bandwidth(float *memory, mf_range share)
{
    for (int64_t at = share.first; at + MF_LANES <= share.end; at += MF_LANES)
        mf_store(memory + at, -mf_load(memory + at, MF_LANES), MF_LANES);
    return 2.0 * sizeof *memory * (double)(share.end - share.first);
}

/* Trials go on for a quarter of a second, a round figure, to outlast a busy spell of the machine. All threads
 * get the same answer. */
static inline bool mf_wants_another_trial(const mf_step *step, int done, double began)
{
    enum { FEWEST = 3 };
    const double least_seconds = 0.25;
    static bool wanted;
    if (mf_is_first_thread(step))
        wanted = done < FEWEST || step->team->now() - began < least_seconds;
    mf_barrier(step);
    const bool answer = wanted;
    mf_barrier(step);
    return answer;
}

/* The step has one buffer of sizes.rows[0] zeros. Its two kernel_seconds get the best of several trials: the
 * time of an operation, and of a byte. */
MF_INLINE void mf_measure_peaks(mf_step *step, mf_dtype operands)
{
    float *memory = step->buffers[0];
    const mf_team team = mf_whole_team(step);
    const mf_range share = mf_share(step->sizes.rows[0], MF_LANES, team);
    for (int peak = 0; peak < 2; peak++) {
        double *best = &step->kernel_seconds[peak];
        const double began = step->team->now();
        for (int trial = 0; mf_wants_another_trial(step, trial, began); trial++) {
            const double start = step->team->now();
            mf_barrier(step);
            const double work = peak == 0 ? mf_burn_arithmetic(memory + share.first, operands)
                                          : mf_burn_bandwidth(memory, share);
            mf_barrier(step);
            const double seconds = (step->team->now() - start) / (work * team.size);
            if (team.member == 0 && (*best == 0 || seconds < *best))
                *best = seconds;
        }
    }
}

#endif
