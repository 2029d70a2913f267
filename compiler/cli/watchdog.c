#include "cli/watchdog.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/terminal.h"
#include "model/command.h"
#include "script/budget.h"

enum {
    GRACE_SECONDS = 2,
    STACK_BYTES = 256 << 10
}; /* the grace lets the hook speak first: it knows the line */

static clockid_t watched_clock;

/* The clock is read first, so that a call which has ended meanwhile is not taken for late. */
static bool is_overdue(void)
{
    struct timespec now;
    if (clock_gettime(watched_clock, &now) != 0)
        return false;
    const int64_t deadline = mf_call_deadline;
    return deadline && (now.tv_sec - GRACE_SECONDS) * INT64_C(1000000000) + now.tv_nsec > deadline;
}

static void *watch(void *unused)
{
    (void)unused;
    while (!is_overdue())
        sleep(1);
    mf_error error;
    mf_fail(&error, "%s: error: the script is stuck in one operation, past the limit on its work",
            mf_called_script);
    mf_mask_controls(error.message);
    dprintf(STDERR_FILENO, "%s\n", error.message); /* the script's thread may hold the stream's lock */
    _exit(MF_FAILURE);
}

/* Without its thread the command still works, and the other limits still hold. */
void mf_start_watchdog(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all,
                    &before); /* so that signals still go to the thread that waits for them */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    if (pthread_getcpuclockid(pthread_self(), &watched_clock) == 0)
        pthread_create(&thread, &attributes, watch, NULL);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
