#include "model/outcome.h"

#include "base/pool.h"

typedef struct {
    mf_work *work;
    void *job;
    mf_outcome outcome;
} attempt;

static bool work_to_the_end(void *context, mf_error *error)
{
    attempt *made = context;
    made->outcome = made->work(made->job, error);
    return true;
}

mf_outcome mf_attempt(mf_work *work, void *job, mf_error *error)
{
    attempt made = {work, job, MF_EXHAUSTED};
    mf_catch_exhaustion(work_to_the_end, &made, error);
    return made.outcome;
}
