/* The routine of kernel/calls.h: the loop of a step. */
#ifndef MOONFUSE_ROUTINES_CALLS_H
#define MOONFUSE_ROUTINES_CALLS_H

#include "moonfuse/kernel/calls.h"

static inline void mf_make_call(const mf_kernel_call *call, mf_step *step)
{
    void *pointers[call->pointer_count + 1]; /* an array may not be empty */
    const void *const *literal = call->literals;
    for (int at = 0; at < call->pointer_count; at++)
        pointers[at] =
            call->buffers[at] == MF_NEXT_LITERAL ? (void *)*literal++ : step->buffers[call->buffers[at]];
    call->entry(step, pointers, call->numbers);
}

/* Whether no thread has met a fault. All get the same answer. */
static inline bool mf_may_update(const mf_step *step)
{
    if (step->faults)
        __atomic_fetch_or(&step->team->faults, step->faults, __ATOMIC_RELAXED);
    mf_barrier(step);
    return __atomic_load_n(&step->team->faults, __ATOMIC_RELAXED) == 0;
}

/* Denormals are flushed because the optimizer's moments of a row that gets no gradient decay into them and
 * stay there, and many processors are slow on them. */
MF_ROUTINE void mf_run_calls(mf_step *step)
{
    const mf_calls *calls = &step->calls;
    const uint64_t callers_mode = mf_flush_denormals();
    const bool keeps_time = step->kernel_seconds && mf_is_first_thread(step);
    double start = keeps_time ? step->team->now() : 0;
    for (int at = calls->first; at < calls->end && (at != calls->first_update || mf_may_update(step)); at++) {
        mf_make_call(&calls->items[at], step);
        mf_finish_stores();
        if (!calls->items[at].needs_no_barrier)
            mf_barrier(step);
        if (keeps_time) {
            const double now = step->team->now();
            step->kernel_seconds[at] += now - start;
            start = now;
        }
    }
    mf_restore_denormals(callers_mode);
}

#endif
