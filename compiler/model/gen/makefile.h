/* What `gen` writes for make. */
#ifndef MF_MODEL_GEN_MAKEFILE_H
#define MF_MODEL_GEN_MAKEFILE_H

#include "model/gen/generation.h"
#include "model/training/training.h"

/* The folder must exist. */
bool mf_print_makefile(const mf_generation *generation, const mf_training_request *request, FILE *out,
                       mf_error *error);

/* For a build system that runs `gen`: a rule that makes the depfile depend on each script. */
void mf_print_dependencies(const mf_generation *generation, const char *depfile, FILE *out);

/* Whether a file is such a rule. */
bool mf_is_depfile(const char *path);

#endif
