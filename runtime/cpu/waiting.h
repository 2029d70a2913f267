/* How one thread waits for another: it spins for as long as that is likely to pay, and then sleeps. */
#ifndef MOONFUSE_WAITING_H
#define MOONFUSE_WAITING_H

#include <stdatomic.h>

enum { MF_CACHE_LINE_BYTES = 64 };

/* Something that happens again and again. Starts as {0}. */
typedef struct {
    _Alignas(MF_CACHE_LINE_BYTES) atomic_uint count;
    atomic_int sleepers;
} mf_event;

/* Long waits are usual between steps and rare within one, so each kind is judged apart. */
typedef enum { MF_SPIN_IN_STEP, MF_SPIN_BETWEEN_STEPS, MF_NEVER_SPIN } mf_spinning;

/* Returns once the event's count is no longer `seen`. All that came before mf_signal is then visible. */
void mf_await(mf_event *event, unsigned seen, mf_spinning spinning);
void mf_signal(mf_event *event);

#endif
