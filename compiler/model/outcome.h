/* How a piece of work ended, for the functions whose callers need to know whose fault a failure is. */
#ifndef MF_MODEL_OUTCOME_H
#define MF_MODEL_OUTCOME_H

#include "moonfuse/error.h"

typedef enum {
    MF_DONE,
    MF_FAILED,
    MF_MISUSED,   /* the request itself is wrong */
    MF_EXHAUSTED, /* memory ran out midway, so what the work was changing is fit only to be closed */
} mf_outcome;

typedef mf_outcome mf_work(void *job, mf_error *error);

/* Returns even if a pool runs out of memory in the work. So keep all that the work opens in `job`, and close
 * it afterwards. */
mf_outcome mf_attempt(mf_work *work, void *job, mf_error *error);

/* mf_fail, for a request that is wrong. */
#define MF_MISUSE(error, ...) (mf_fail(error, __VA_ARGS__), MF_MISUSED)

static inline mf_outcome mf_outcome_of(bool succeeded)
{
    return succeeded ? MF_DONE : MF_FAILED;
}

#endif
