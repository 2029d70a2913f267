#include "cli/watchdog.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { GRACE_SECONDS = 2 };       /* so that the library's own limit comes first: it can name the line */
enum { STACK_BYTES = 256 << 10 }; /* a usual stack would count against `ulimit -v` */

static _Atomic clockid_t watched_clock;
static _Atomic int64_t posted_deadline;
static _Atomic(const char *) watched_script;

void mf_post_deadline(void *unused, const char *script, int64_t nanoseconds)
{
    (void)unused;
    clockid_t clock = 0;
    const bool has_clock = pthread_getcpuclockid(pthread_self(), &clock) == 0;
    atomic_store_explicit(&watched_clock, clock, memory_order_relaxed);
    atomic_store_explicit(&watched_script, script, memory_order_relaxed);
    atomic_store_explicit(&posted_deadline, has_clock ? nanoseconds : 0, memory_order_release);
}

/* The clock is read first, so that a call which has ended meanwhile is not taken for late. */
static bool is_overdue(void)
{
    struct timespec now;
    const clockid_t clock = watched_clock;
    if (!posted_deadline || clock_gettime(clock, &now) != 0)
        return false;
    const int64_t deadline = posted_deadline;
    return deadline && clock == watched_clock &&
           (now.tv_sec - GRACE_SECONDS) * INT64_C(1000000000) + now.tv_nsec > deadline;
}

static void *watch(void *unused)
{
    (void)unused;
    while (!is_overdue())
        sleep(1);
    char script[PATH_MAX];
    snprintf(script, sizeof script, "%s", watched_script);
    for (char *letter = script; *letter; letter++) /* a model folder from a stranger chooses the name */
        *letter = iscntrl((unsigned char)*letter) ? '?' : *letter;
    /* Not through stderr, whose lock the script's thread may hold. */
    dprintf(STDERR_FILENO, "%s: error: the script is stuck in one operation, past the limit on its work\n",
            script);
    _exit(EXIT_FAILURE);
}

/* Without its thread the command still works, and the other limits still hold. */
void mf_start_watchdog(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* so that no signal goes to the new thread */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    pthread_create(&thread, &attributes, watch, NULL);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
