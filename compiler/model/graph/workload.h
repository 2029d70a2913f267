/* The weights and the one batch that a verb runs on: those of --in, or random ones. */
#ifndef MF_MODEL_GRAPH_WORKLOAD_H
#define MF_MODEL_GRAPH_WORKLOAD_H

#include "model/command.h"
#include "moonfuse/bench.h"

typedef struct {
    const mf_arguments *arguments;
    mf_tensors weights; /* and whatever else --in holds */
    mf_batch batch;
    mf_step step;              /* its seed, number and total_steps */
    bool has_starting_weights; /* and not those of a file */
} mf_workload;

/* Reads --in, if it was given. Close the workload even if this fails. */
bool mf_open_workload(mf_workload *workload, const mf_arguments *arguments, mf_error *error);
void mf_close_workload(mf_workload *workload);

/* Whether the graph has a loss, and the workload has or can draw the inputs that it needs. If the file lacks
 * one, a note on standard error says so. */
bool mf_can_compute_loss(const mf_workload *workload, const mf_graph *graph);

/* Makes the batch and the missing weights for some programs of one graph. `random` applies without --in, and
 * gets its seed here. A file must have all the parameters or none. */
bool mf_fill_workload(mf_workload *workload, const mf_program *const *programs, int program_count,
                      mf_random_request random, mf_error *error);

/* Makes the batch alone, in place of any earlier one. */
bool mf_fill_batch(mf_workload *workload, const mf_program *const *programs, int program_count,
                   mf_random_request random, mf_error *error);

/* Opens a runner on some weights, with --threads and the workload's step. Close it even if this fails. */
bool mf_open_workload_runner(mf_runner *runner, const mf_workload *workload, const mf_program *program,
                             const mf_tensors *weights, mf_error *error);

/* Given a mark by id on some nodes, marks all that they are computed from. */
void mf_mark_ancestors(const mf_graph *graph, bool *marks);

#endif
