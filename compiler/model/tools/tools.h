/* The developers' tools, each of which runs a graph on one batch. docs/commands.md describes them. */
#ifndef MF_MODEL_TOOLS_TOOLS_H
#define MF_MODEL_TOOLS_TOOLS_H

#include "model/graph/workload.h"

typedef struct {
    const char *out;
    mf_words dumps; /* names of values to add to the outputs */
    bool adds_gradients;
} mf_run_request;

typedef struct {
    FILE *out;
    bool as_drawing, profiles;
} mf_explain_request;

typedef struct {
    FILE *out;
    bool as_json, fused_only;
} mf_bench_request;

mf_outcome mf_run_graph(const mf_workload_request *workload, const mf_run_request *request, mf_error *error);
mf_outcome mf_check_graph(const mf_workload_request *workload, FILE *out, mf_error *error);
mf_outcome mf_explain_graph(const mf_workload_request *workload, const mf_explain_request *request,
                            mf_error *error);
mf_outcome mf_bench_graph(const mf_workload_request *workload, const mf_bench_request *request,
                          mf_error *error);

#endif
