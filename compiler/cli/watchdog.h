/* The last resort against a script that is stuck where no hook runs: in one of Lua's instructions, its
 * compiler or its collector, each of which can be made to take hours. */
#ifndef MF_CLI_WATCHDOG_H
#define MF_CLI_WATCHDOG_H

/* Watches the calling thread's scripts from now on, and ends the process if one is well past its limit. */
void mf_start_watchdog(void);

#endif
