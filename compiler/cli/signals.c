#include "cli/signals.h"

#include <stddef.h>

#include "base/pool.h"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGUSR1};
static struct sigaction earlier[MF_LENGTH(stop_signals)];
static volatile sig_atomic_t caught;

static void note(int number)
{
    caught = number;
}

const volatile sig_atomic_t *mf_catch_stop_signals(void)
{
    const struct sigaction once = {.sa_handler = note, .sa_flags = SA_RESETHAND | SA_RESTART};
    for (int at = 0; at < MF_LENGTH(stop_signals); at++) {
        sigaction(stop_signals[at], NULL, &earlier[at]);
        if (earlier[at].sa_handler != SIG_IGN) /* as for a job in the background */
            sigaction(stop_signals[at], &once, NULL);
    }
    return &caught;
}

void mf_release_stop_signals(void)
{
    for (int at = 0; at < MF_LENGTH(stop_signals); at++)
        sigaction(stop_signals[at], &earlier[at], NULL);
}

void mf_ignore_stop_signals(void)
{
    for (int at = 0; at < MF_LENGTH(stop_signals); at++)
        signal(stop_signals[at], SIG_IGN);
}

void mf_obey_stop_signal(void)
{
    if (caught)
        raise(caught);
}
