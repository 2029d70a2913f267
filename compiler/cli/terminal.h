/* The command's side of the library's callbacks: notes and progress go to standard error, signals ask
 * training to stop, and the watchdog gets each deadline. */
#ifndef MF_CLI_TERMINAL_H
#define MF_CLI_TERMINAL_H

#include "moonfuse.h"

extern const moonfuse_callbacks mf_terminal;

/* Whether this process is a later rank, which says nothing unless it fails. */
bool mf_is_following(void);

#endif
