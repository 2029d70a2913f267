/* The back end that runs steps on a GPU, and where a runner has things there. */
#ifndef MOONFUSE_CUDA_STEPS_H
#define MOONFUSE_CUDA_STEPS_H

#include "../core/backend.h"
#include "driver.h"

extern const mf_backend mf_cuda_backend;

mf_stream mf_stream_of(const mf_runner *runner);

/* Whether there was room for the batch that it was asked to hold. */
bool mf_is_holding(const mf_runner *runner);

/* Of an output of the last step, or an input of the batch that is held. */
mf_address mf_address_of(const mf_runner *runner, int buffer);

#endif
