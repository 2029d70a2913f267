/* Calls that a fork must not cut in two. */
#ifndef MOONFUSE_EXPORT_FORKS_H
#define MOONFUSE_EXPORT_FORKS_H

#include "moonfuse/error.h"

/* Makes the call with enough stack for a step. A fork on another thread waits until it has returned, so the
 * child finds no lock held and no Lua state half changed. */
bool mf_call_between_forks(mf_call *call, void *context, mf_error *error);

#endif
