/* A timer on the CPU clock of the script's thread. Deadlines come too often for a system call each, so the
 * timer moves by whole seconds and stays set between scripts. */
#include "cli/watchdog.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { GRACE_SECONDS = 2 }; /* so that the library's own limit comes first: it can name the line */

typedef struct {
    timer_t timer;
    time_t seconds;                       /* at which it fires, or 0 if the thread has no timer yet */
    _Atomic(const char *) running_script; /* NULL between scripts */
} watch;

static _Thread_local watch own;

static void say(const char *text, size_t length)
{
    const ssize_t ignored = write(STDERR_FILENO, text, length);
    (void)ignored;
}

static void end_stuck_script(int signal_number)
{
    static const char complaint[] =
        ": error: the script is stuck in one operation, past the limit on its work\n";
    (void)signal_number;
    if (!own.running_script)
        return;
    /* A model folder from a stranger chooses the name. */
    for (const char *letter = own.running_script; *letter; letter++)
        say((unsigned char)*letter < ' ' || *letter == '\x7f' ? "?" : letter, 1);
    say(complaint, sizeof complaint - 1);
    _exit(EXIT_FAILURE);
}

/* A child, such as those of `bench`, inherits no timer. */
static void forget_timer(void)
{
    own.seconds = 0;
}

void mf_start_watchdog(void)
{
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = end_stuck_script, .sa_flags = SA_RESTART}, NULL);
    pthread_atfork(NULL, NULL, forget_timer);
}

static bool create_timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
    event._sigev_un._tid = gettid();
    return timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &own.timer) == 0;
}

/* Without a timer the command still works, and the other limits still hold. */
static void move_timer(time_t seconds)
{
    if (seconds == own.seconds || (!own.seconds && !create_timer()))
        return;
    own.seconds = seconds;
    timer_settime(own.timer, TIMER_ABSTIME, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

void mf_post_deadline(void *unused, const char *script, int64_t nanoseconds)
{
    (void)unused;
    if (nanoseconds)
        move_timer(nanoseconds / 1000000000 + 1 + GRACE_SECONDS);
    own.running_script = nanoseconds ? script : NULL;
}
