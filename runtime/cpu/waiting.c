/* Waking a thread takes some 50 microseconds, which is longer than many kernels, so on an idle machine a
 * thread should spin. On a busy one the thread that it waits for may have no core, and spinning keeps it from
 * getting one. So long spins are rationed: when they fail while the process is being preempted, all its
 * threads spin only briefly for a time. How a thread waits never changes a result. */
#include "waiting.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    LONG_SPIN_NS = 1000 * 1000,     /* a wait that outlasts it loses at most a twentieth to the waking */
    SHORT_SPIN_NS = 10 * 1000,      /* a round figure, which covers a barrier that all reach together */
    PENALTY_NS = 16 * LONG_SPIN_NS, /* for each long spin that fails: they waste a sixteenth at most */
    FORGIVEN_NS = 3 * PENALTY_NS,   /* since even an idle machine preempts now and then */
    SPINS_FOR_EACH_CLOCK = 32,      /* a round figure, so that little of a spin goes to reading the clock */
};

typedef struct {
    _Atomic int64_t penalty_end_ns;
    atomic_long preemptions; /* of the process, when a long spin last failed */
} ration;

static ration rations[MF_NEVER_SPIN];

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static bool happens_soon(mf_event *event, unsigned seen)
{
    for (int spin = 0; spin < SPINS_FOR_EACH_CLOCK; spin++) {
        if (atomic_load(&event->count) != seen)
            return true;
        relax();
    }
    return false;
}

/* A spin is penalised only if the process was preempted meanwhile. Otherwise the wait was simply a long one,
 * as after a kernel that one thread runs alone. */
static void note_failed_spin(ration *spins, int64_t at_ns)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    if (atomic_exchange(&spins->preemptions, usage.ru_nivcsw) == usage.ru_nivcsw)
        return;
    const int64_t end_ns = spins->penalty_end_ns;
    spins->penalty_end_ns = (end_ns > at_ns ? end_ns : at_ns) + PENALTY_NS;
}

static bool happens_while_spinning(mf_event *event, unsigned seen, ration *spins)
{
    if (happens_soon(event, seen))
        return true;
    const int64_t began_ns = now_ns();
    const bool is_long = spins->penalty_end_ns < began_ns + FORGIVEN_NS;
    const int64_t end_ns = began_ns + (is_long ? LONG_SPIN_NS : SHORT_SPIN_NS);
    while (now_ns() < end_ns)
        if (happens_soon(event, seen))
            return true;
    if (is_long)
        note_failed_spin(spins, end_ns);
    return false;
}

void mf_await(mf_event *event, unsigned seen, mf_spinning spinning)
{
    if (spinning != MF_NEVER_SPIN && happens_while_spinning(event, seen, &rations[spinning]))
        return;
    event->sleepers++;
    while (event->count == seen)
        syscall(SYS_futex, &event->count, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    event->sleepers--;
}

void mf_signal(mf_event *event)
{
    event->count++;
    if (event->sleepers > 0)
        syscall(SYS_futex, &event->count, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
