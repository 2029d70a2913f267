/* moonfuse explain: what the compiler made of a graph. */
#include "model/tools/explain.h"

#include "model/graph/workload.h"
#include "passes/costs.h"

static bool measure(const mf_arguments *arguments, mf_plan *plan, double began, mf_profile *profile,
                    mf_error *error)
{
    profile->kernel_seconds = MF_NEW(plan->pool, double, plan->kernels.count);
    mf_workload workload = {0};
    mf_runner runner = {0};
    const mf_program *program = NULL;
    if (!mf_load_plans(&plan, 1, &arguments->settings, &program, error))
        return false;
    profile->ready_seconds = mf_now() - began;
    const bool ok =
        mf_open_workload(&workload, arguments, error) &&
        mf_fill_workload(&workload, &program, 1, (mf_random_request){.rows = arguments->batch}, error) &&
        mf_open_workload_runner(&runner, &workload, program, &workload.weights, error) &&
        mf_time_kernels(&runner, &workload.batch, MF_BENCH_SECONDS, profile->kernel_seconds, error);
    if (ok)
        mf_estimate_kernels(plan, &workload.batch.sizes);
    const int threads = runner.step.threads;
    mf_close_runner(&runner);
    mf_close_workload(&workload);
    return ok && (arguments->settings.device != MF_CPU ||
                  mf_measure_cpu(&arguments->settings, threads, mf_typical_footprint_bytes(plan),
                                 &profile->peaks, error));
}

static bool explain_graph(const mf_arguments *arguments, const mf_graph *graph, double began, mf_error *error)
{
    const mf_purpose purpose = mf_chosen_purpose(arguments, graph);
    mf_plan *plan = mf_plan_program(graph, purpose, &arguments->settings, error);
    mf_profile profile = {0};
    if (!plan || (arguments->profile && !measure(arguments, plan, began, &profile, error)))
        return false;
    if (arguments->dot) {
        mf_print_drawing(plan, profile.kernel_seconds, stdout);
        return true;
    }
    const mf_graph *written = mf_reference_graph(graph, purpose, error);
    if (!written)
        return false;
    const mf_target target = mf_describe_target(&arguments->settings);
    mf_print_report(plan, &target, mf_graph_flops(written), &profile, stdout);
    if (arguments->settings.device == MF_CUDA)
        mf_print_launches(plan, stdout);
    return true;
}

static mf_status explain(const mf_arguments *arguments, mf_error *error)
{
    if (!arguments->profile && (arguments->batch || arguments->in))
        fputs("note: without --profile, every figure is for the counts' typical sizes\n", stderr);
    const double began = mf_now();
    mf_script script;
    mf_status status = mf_open_graph(&script, arguments, NULL, 0, error);
    if (status == MF_SUCCESS)
        status = mf_status_of(explain_graph(arguments, script.graph, began, error));
    mf_close_script(&script);
    return status;
}

const mf_verb mf_explain_verb = {
    .name = "explain",
    .operands = "GRAPH",
    .summary = "Show shapes, kernels with their Lua lines, rewrites and the memory plan",
    .optional = "program dot profile in batch freeze",
    .run = explain,
};
