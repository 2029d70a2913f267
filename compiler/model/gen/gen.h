/* Writes a graph's programs as C or CUDA, with a header, a benchmark and a Makefile. */
#ifndef MF_MODEL_GEN_GEN_H
#define MF_MODEL_GEN_GEN_H

#include "model/training/training.h"

/* The request's `out` is the generated folder, or NULL for generated/NAME. With a corpus, that decides the
 * graph's sizes, and `make train` repeats the request. `depfile` may be NULL. */
mf_outcome mf_generate(const mf_training_request *request, const char *depfile, mf_error *error);

#endif
