/* The last resort against a script that is stuck where no hook runs: in one of Lua's instructions, its
 * compiler or its collector, each of which can be made to take hours. */
#ifndef MF_CLI_WATCHDOG_H
#define MF_CLI_WATCHDOG_H

#include <stdint.h>

/* From now on, ends the process if a script is well past the deadline that was last posted. */
void mf_start_watchdog(void);

/* The library's `deadline` callback. */
void mf_post_deadline(void *unused, const char *script, int64_t nanoseconds);

#endif
