/* Memory that a call sets aside, so that it can fail in good order when the rest runs out.
 *
 * Pools, Jansson and the C side of Lua have callers that cannot handle a failed allocation. When one fails,
 * the reserve is given back to the system and the allocation is tried again. The work then goes on to the
 * next mf_check_reserve, which fails like any other step, so everything is released in the usual way. Only if
 * the reserve is not enough is the call abandoned: see mf_catch_exhaustion. */
#ifndef MF_BASE_RESERVE_H
#define MF_BASE_RESERVE_H

#include "moonfuse/error.h"

/* Makes the call with a reserve for this thread. */
bool mf_call_with_reserve(mf_call *call, void *context, mf_error *error);

/* Gives the reserve back, and returns whether there was one, and so whether trying again may help. */
bool mf_spend_reserve(void);

/* Fails if the reserve has been spent and cannot be had again. */
bool mf_check_reserve(mf_error *error);

#endif
