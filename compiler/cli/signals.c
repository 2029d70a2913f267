#include "cli/signals.h"

#include <signal.h>
#include <stddef.h>

static const int stop_signals[] = {SIGINT, SIGTERM, SIGUSR1};
enum { SIGNAL_COUNT = sizeof stop_signals / sizeof *stop_signals };
static struct sigaction earlier[SIGNAL_COUNT];
static volatile sig_atomic_t caught;

static void remember(int number)
{
    caught = number;
}

void mf_catch_stop_signals(void)
{
    const struct sigaction once = {.sa_handler = remember, .sa_flags = SA_RESETHAND | SA_RESTART};
    for (int at = 0; at < SIGNAL_COUNT; at++) {
        sigaction(stop_signals[at], NULL, &earlier[at]);
        if (earlier[at].sa_handler != SIG_IGN) /* as for a job in the background */
            sigaction(stop_signals[at], &once, NULL);
    }
}

void mf_release_stop_signals(void)
{
    for (int at = 0; at < SIGNAL_COUNT; at++)
        sigaction(stop_signals[at], &earlier[at], NULL);
}

void mf_ignore_stop_signals(void)
{
    for (int at = 0; at < SIGNAL_COUNT; at++)
        signal(stop_signals[at], SIG_IGN);
}

bool mf_has_stop_signal(void)
{
    return caught != 0;
}

void mf_obey_stop_signal(void)
{
    if (caught)
        raise(caught);
}
