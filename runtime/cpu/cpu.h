/* The back end that runs steps on the host's own threads. */
#ifndef MOONFUSE_CPU_CPU_H
#define MOONFUSE_CPU_CPU_H

#include "../core/backend.h"

extern const mf_backend mf_cpu_backend;

/* Sets step->blas if OpenBLAS is to compute the program's large products. */
bool mf_choose_blas(const mf_program *program, mf_step *step, mf_error *error);

#endif
