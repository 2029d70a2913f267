/* A graph's programs: compiled now, or taken from a shared library that `gen` and `make` built. */
#ifndef MF_MODEL_GRAPH_PROGRAMS_H
#define MF_MODEL_GRAPH_PROGRAMS_H

#include <jansson.h>

#include "backend/compile.h"
#include "model/graph/open.h"
#include "moonfuse/runner.h"

/* How programs are compiled and run. */
typedef struct {
    mf_settings settings;
    int threads; /* 0 for the runtime's default */
    int64_t seed;
    bool has_seed; /* otherwise it is 0, or the one that a saved step records */
} mf_execution;

/* All that a graph's code is made from. */
typedef struct {
    const mf_script *script;
    mf_words freeze; /* with which the script was loaded */
    const mf_settings *settings;
} mf_code_request;

/* The flags that change what a graph's code computes, as an object that the caller releases. */
json_t *mf_describe_code_flags(const mf_code_request *code);

/* What code is generated from, as JSON. A library has this text as the symbol NAME_origin. */
const char *mf_describe_origin(const mf_code_request *code);

/* Takes the programs from the library at `path` and checks that they fit the script, or compiles them if it
 * is NULL. The library stays loaded. */
bool mf_obtain_programs(const char *path, const mf_code_request *code, const mf_purpose *purposes, int count,
                        const mf_program **programs, mf_error *error);

/* The program that gives the loss and the metrics. A library has only the one that gives the outputs too. */
mf_purpose mf_loss_purpose(const char *library);

/* Finds whether two programs of one graph give the examples the same outputs, but for rounding. */
bool mf_compare_outputs(const mf_program *const programs[2], const mf_tensors *weights, mf_selection examples,
                        int64_t batch_size, int threads, bool *agree, mf_error *error);

/* Where `make` leaves a stage's library, given that of the pipeline's own graph. */
const char *mf_stage_library(mf_pool *pool, const char *own, const mf_stage *stage, const mf_graph *graph);

#endif
