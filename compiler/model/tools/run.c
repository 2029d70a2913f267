/* Runs a graph on the tensors of one file. */
#include <inttypes.h>
#include <string.h>

#include "ir/graph/build.h"
#include "model/folder/ownership.h"
#include "model/folder/weights.h"
#include "model/tools/tools.h"

static const char stamp_key[] = "moonfuse.run"; /* in the result's metadata: the graph's name */

static bool add_dumps(mf_graph *graph, mf_words names, mf_error *error)
{
    MF_EACH (const char *, name, names) {
        if (graph->loss && strcmp(*name, "loss") == 0)
            continue; /* it is written anyway */
        mf_node *node = mf_find_named(graph, *name);
        if (!node)
            return mf_fail(error, "--dump %s: no value of the graph has that name", *name);
        if (!mf_add_output(graph, *name, node))
            return mf_fail(error, "%s", graph->error->message);
    }
    return true;
}

static bool make_updates(mf_workload *workload, const mf_program *program, mf_error *error)
{
    mf_runner runner;
    bool ok = mf_open_workload_runner(&runner, workload, program, &workload->weights, error);
    for (int64_t done = 0; ok && done < workload->request->steps; done++, runner.step.number++)
        ok = mf_run_step(&runner, &workload->batch, error) || mf_fail_in(error, "update %" PRId64, done + 1);
    workload->step.number = runner.step.number;
    mf_close_runner(&runner);
    return ok;
}

static bool write_outputs(const mf_workload *workload, const mf_program *program, const char *out,
                          mf_error *error)
{
    mf_runner runner;
    mf_tensors padded = {0};
    const bool ok =
        mf_open_workload_runner(&runner, workload, program, &workload->weights, error) &&
        mf_run_step(&runner, &workload->batch, error) && mf_pad_columns(&padded, &runner.outputs, error) &&
        mf_set_metadata(&padded, stamp_key, program->name, error) && mf_write_tensors(&padded, out, error);
    if (runner.step.faults)
        mf_fail(error, "%s; `moonfuse check` with the same --in names the line", error->message);
    mf_free_tensors(&padded);
    mf_close_runner(&runner);
    return ok;
}

static bool run_graph(mf_workload *workload, const mf_graph *graph, const mf_run_request *run,
                      mf_error *error)
{
    const mf_workload_request *request = workload->request;
    mf_purpose purposes[] = {MF_DIFFERENTIATE, MF_TRAIN};
    if (!run->adds_gradients)
        purposes[0] = request->steps > 0 || mf_can_compute_loss(workload, graph) ? MF_EVALUATE : MF_INFER;
    const int count = request->steps > 0 ? 2 : 1;
    const mf_program *programs[2];
    workload->settings.fixes_weights = !run->adds_gradients; /* which should come as they do in training */
    return mf_compile_for(workload, graph, purposes, count, programs, error) &&
           mf_fill_workload(workload, programs, count, (mf_random_request){0}, error) &&
           mf_check_unedited(&workload->weights, request->graph.name, error) &&
           (count == 1 || make_updates(workload, programs[1], error)) &&
           mf_prepare_workload(workload, programs[0], purposes[0], error) &&
           write_outputs(workload, programs[0], run->out, error);
}

static bool is_result(const char *path)
{
    return mf_file_has_metadata(path, stamp_key);
}

static mf_outcome run_workload(mf_workload *workload, mf_script *script, const void *context, mf_error *error)
{
    const mf_run_request *run = context;
    const mf_inputs inputs = {{workload->request->graph.name}, {workload->request->graph.tensors}};
    if (!mf_check_result_file(run->out, is_result, &inputs, script, error) ||
        !add_dumps(script->graph, run->dumps, error))
        return MF_MISUSED;
    script->graph->metrics.count = 0; /* they are for `eval`, and may read inputs that the file lacks */
    return mf_outcome_of(run_graph(workload, script->graph, run, error));
}

mf_outcome mf_run_graph(const mf_workload_request *workload, const mf_run_request *request, mf_error *error)
{
    return mf_use_workload(workload, run_workload, request, error);
}
