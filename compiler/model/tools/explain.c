/* Shows what the compiler made of a graph. */
#include "model/tools/explain.h"

#include "model/tools/tools.h"
#include "moonfuse/notes.h"
#include "passes/costs.h"

static bool measure(mf_workload *workload, mf_plan *plan, double began, mf_profile *profile, mf_error *error)
{
    const mf_workload_request *request = workload->request;
    profile->kernel_seconds = MF_NEW(plan->pool, double, plan->kernels.count);

    mf_runner runner = {0};
    const mf_program *program = NULL;
    if (!mf_load_for(workload, &plan, 1, &program, error))
        return false;
    profile->ready_seconds = mf_now() - began;
    const bool ok =

        mf_fill_workload(workload, &program, 1, (mf_random_request){.rows = request->batch}, error) &&
        mf_open_workload_runner(&runner, workload, program, &workload->weights, error) &&
        mf_time_kernels(&runner, &workload->batch, MF_BENCH_SECONDS, profile->kernel_seconds, error);
    if (ok)
        mf_estimate_kernels(plan, &workload->batch.sizes);
    const int threads = runner.step.threads;
    mf_close_runner(&runner);

    return ok && (request->execution.settings.device != MF_CPU ||
                  mf_measure_cpu(&request->execution.settings, threads, mf_typical_footprint_bytes(plan),
                                 &profile->peaks, error));
}

typedef struct {
    const mf_explain_request *wanted;
    double began;
} explanation;

static bool explain_graph(mf_workload *workload, const mf_graph *graph, const explanation *job,
                          mf_error *error)
{
    const mf_workload_request *request = workload->request;
    FILE *out = job->wanted->out;
    const mf_purpose purpose = mf_chosen_purpose(request, graph);
    workload->settings.fixes_weights = purpose != MF_DIFFERENTIATE; /* which is a part of training */
    mf_plan *plan = mf_plan_program(graph, purpose, &workload->settings, error);
    mf_profile profile = {0};
    if (!plan || (job->wanted->profiles && !measure(workload, plan, job->began, &profile, error)))
        return false;
    if (job->wanted->as_drawing) {
        mf_print_drawing(plan, profile.kernel_seconds, out);
        return true;
    }
    const mf_graph *written = mf_reference_graph(graph, purpose, error);
    if (!written)
        return false;
    const mf_target target = mf_describe_target(&request->execution.settings);
    mf_print_report(plan, &target, mf_graph_flops(written), &profile, out);
    if (request->execution.settings.device == MF_CUDA)
        mf_print_launches(plan, out);
    return true;
}

static mf_outcome explain_workload(mf_workload *workload, mf_script *script, const void *job, mf_error *error)
{
    return mf_outcome_of(explain_graph(workload, script->graph, job, error));
}

mf_outcome mf_explain_graph(const mf_workload_request *workload, const mf_explain_request *request,
                            mf_error *error)
{
    if (!request->profiles && (workload->batch || workload->graph.tensors))
        mf_send_note("note: without --profile, every figure is for the counts' typical sizes");
    return mf_use_workload(workload, explain_workload, &(explanation){request, mf_now()}, error);
}
