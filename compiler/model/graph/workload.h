/* The weights and the one batch that a graph is run on: those of a file, or random ones. */
#ifndef MF_MODEL_GRAPH_WORKLOAD_H
#define MF_MODEL_GRAPH_WORKLOAD_H

#include "model/graph/programs.h"
#include "moonfuse/bench.h"

typedef struct {
    mf_graph_request graph; /* whose `tensors` is the file */
    mf_execution execution;
    const char *program; /* an mf_purpose_name, or NULL */
    int64_t batch;       /* the rows of a random batch; 0 for the typical number */
    int64_t steps;       /* the length of the run, as schedules see it; 0 if it is not known */
} mf_workload_request;

/* The request's program. Without one, training if the graph has a loss and the precision allows it. */
mf_purpose mf_chosen_purpose(const mf_workload_request *request, const mf_graph *graph);

typedef struct {
    const mf_workload_request *request; /* borrowed */
    mf_settings settings; /* the request's, for weights that change only while no runner is open */
    mf_tensors weights;   /* and whatever else the file holds */
    mf_batch batch;
    mf_step step;                         /* its seed, number and total_steps */
    bool has_starting_weights;            /* and not those of a file */
    MF_LIST(const mf_program *) programs; /* that it has loaded */
    mf_pool pool;
} mf_workload;

/* Reads the file, if there is one. Close the workload even if this fails. */
bool mf_open_workload(mf_workload *workload, const mf_workload_request *request, mf_error *error);
void mf_close_workload(mf_workload *workload);

/* mf_load_plans and mf_compile, with the workload's settings. The programs last until the workload is closed.
 */
bool mf_load_for(mf_workload *workload, mf_plan *const *plans, int count, const mf_program **programs,
                 mf_error *error);
bool mf_compile_for(mf_workload *workload, const mf_graph *graph, const mf_purpose *purposes, int count,
                    const mf_program **programs, mf_error *error);

/* Loads the script, opens the workload, lends them to `use`, and closes both. */
typedef mf_outcome mf_workload_user(mf_workload *workload, mf_script *script, const void *context,
                                    mf_error *error);
mf_outcome mf_use_workload(const mf_workload_request *request, mf_workload_user *use, const void *context,
                           mf_error *error);

/* Whether the graph has a loss, and the workload has or can draw the inputs that it needs. If the file lacks
 * one, a note says so. */
bool mf_can_compute_loss(const mf_workload *workload, const mf_graph *graph);

/* Makes the batch and the missing weights for some programs of one graph. `random` applies without a file,
 * and gets its seed here. A file must have all the parameters or none. */
bool mf_fill_workload(mf_workload *workload, const mf_program *const *programs, int program_count,
                      mf_random_request random, mf_error *error);

/* Makes the missing weights alone. */
bool mf_fill_weights(mf_workload *workload, const mf_program *const *programs, int program_count,
                     mf_error *error);

/* Makes the batch alone, in place of any earlier one. */
bool mf_fill_batch(mf_workload *workload, const mf_program *const *programs, int program_count,
                   mf_random_request random, mf_error *error);

/* For a workload that will run this program alone, as a model that is served does: see mf_prepare_weights.
 * Training keeps its frozen weights, to save them. */
bool mf_prepare_workload(mf_workload *workload, const mf_program *program, mf_purpose purpose,
                         mf_error *error);

/* Opens a runner on some weights, with the workload's threads and step. Close it even if this fails. */
bool mf_open_workload_runner(mf_runner *runner, const mf_workload *workload, const mf_program *program,
                             const mf_tensors *weights, mf_error *error);

/* Given a mark by id on some nodes, marks all that they are computed from. */
void mf_mark_ancestors(const mf_graph *graph, bool *marks);

#endif
