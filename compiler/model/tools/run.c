/* moonfuse run: a graph on the tensors of one file. */
#include <inttypes.h>
#include <string.h>

#include "ir/graph/build.h"
#include "model/folder/ownership.h"
#include "model/folder/weights.h"
#include "model/graph/workload.h"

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
    for (int64_t done = 0; ok && done < workload->arguments->steps; done++, runner.step.number++)
        ok = mf_run_step(&runner, &workload->batch, error) || mf_fail_in(error, "update %" PRId64, done + 1);
    workload->step.number = runner.step.number;
    mf_close_runner(&runner);
    return ok;
}

static bool write_outputs(const mf_workload *workload, const mf_program *program, mf_error *error)
{
    mf_runner runner;
    mf_tensors padded = {0};
    const bool ok = mf_open_workload_runner(&runner, workload, program, &workload->weights, error) &&
                    mf_run_step(&runner, &workload->batch, error) &&
                    mf_pad_columns(&padded, &runner.outputs, error) &&
                    mf_set_metadata(&padded, stamp_key, program->name, error) &&
                    mf_write_tensors(&padded, workload->arguments->out, error);
    if (runner.step.faults)
        mf_fail(error, "%s; `moonfuse check` with the same --in names the line", error->message);
    mf_free_tensors(&padded);
    mf_close_runner(&runner);
    return ok;
}

static bool run_graph(mf_workload *workload, const mf_graph *graph, mf_error *error)
{
    const mf_arguments *arguments = workload->arguments;
    mf_purpose purposes[] = {MF_DIFFERENTIATE, MF_TRAIN};
    if (!arguments->grad)
        purposes[0] = arguments->steps > 0 || mf_can_compute_loss(workload, graph) ? MF_EVALUATE : MF_INFER;
    const int count = arguments->steps > 0 ? 2 : 1;
    const mf_program *programs[2];
    return mf_compile(graph, purposes, count, &arguments->settings, programs, error) &&
           mf_fill_workload(workload, programs, count, (mf_random_request){0}, error) &&
           mf_check_unedited(&workload->weights, arguments->operands.items[0], error) &&
           (count == 1 || make_updates(workload, programs[1], error)) &&
           write_outputs(workload, programs[0], error);
}

static bool is_result(const char *path)
{
    return mf_file_has_metadata(path, stamp_key);
}

static mf_status run(const mf_arguments *arguments, mf_error *error)
{
    mf_script script;
    mf_workload workload = {0};
    mf_status status = mf_open_graph(&script, arguments, NULL, 0, error);
    if (status == MF_SUCCESS &&
        !(mf_check_result_file(arguments->out, is_result, arguments, &script, error) &&
          add_dumps(script.graph, arguments->dump, error)))
        status = MF_WRONG_USAGE;
    if (status == MF_SUCCESS)
        status = mf_status_of(mf_open_workload(&workload, arguments, error) &&
                              run_graph(&workload, script.graph, error));
    mf_close_workload(&workload);
    mf_close_script(&script);
    return status;
}

const mf_verb mf_run_verb = {
    .name = "run",
    .operands = "GRAPH",
    .summary = "Run a graph on the tensors in a safetensors file",
    .required = "in out",
    .optional = "grad steps dump freeze",
    .run = run,
};
