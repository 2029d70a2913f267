/* A graph with its programs and weights, which a caller steps and runs on tensors of its own. */
#ifndef MF_MODEL_GRAPH_COMPILED_H
#define MF_MODEL_GRAPH_COMPILED_H

#include "model/graph/workload.h"

/* Starts as {0}, and must not move while it is open. */
typedef struct {
    mf_script script;
    mf_workload workload;                 /* its weights, its step and the latest batch */
    const mf_program *inference, *update; /* the second is NULL if it does not train */
    mf_runner inferring, updating;        /* each is opened when it is needed */
    bool has_schedule;                    /* it reads the length of the run */
} mf_compiled_graph;

/* The request is borrowed. Close the graph even if this fails. */
mf_outcome mf_open_compiled(mf_compiled_graph *graph, const mf_workload_request *request, mf_error *error);
void mf_close_compiled(mf_compiled_graph *graph);

/* The inputs are padded, as mf_pack_inputs takes them, and so are the outputs that the second adds. */
mf_outcome mf_step_compiled(mf_compiled_graph *graph, const mf_tensors *inputs, double *loss,
                            mf_error *error);
mf_outcome mf_run_compiled(mf_compiled_graph *graph, const mf_tensors *inputs, mf_tensors *outputs,
                           mf_error *error);

/* Both copy parameters, and the states that inference reads. */
bool mf_get_compiled_weights(mf_compiled_graph *graph, mf_tensors *copies, mf_error *error);
mf_outcome mf_set_compiled_weights(mf_compiled_graph *graph, const mf_tensors *given, mf_error *error);

#endif
