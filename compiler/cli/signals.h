/* Ctrl-C, SIGTERM and SIGUSR1 while training: the first asks the loop to save and stop, and a second ends the
 * process. Launchers pass SIGUSR1 on with no deadline. */
#ifndef MF_CLI_SIGNALS_H
#define MF_CLI_SIGNALS_H

#include <stdbool.h>

void mf_catch_stop_signals(void);
void mf_release_stop_signals(void);
void mf_ignore_stop_signals(void);

bool mf_has_stop_signal(void);

/* If one has come, ends the process by it, so that a shell's loop stops too. */
void mf_obey_stop_signal(void);

#endif
