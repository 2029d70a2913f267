/* moonfuse bench: times a training step, fused and unfused.
 *
 * Each variant runs in a process of its own, from loading the script on, with an empty compile cache. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "model/graph/workload.h"
#include "moonfuse/files.h"

typedef struct {
    mf_arguments arguments;
    mf_path cache;
} variant;

static bool measure(const void *context, mf_timing *timing, mf_error *error)
{
    const variant *measured = context;
    const mf_arguments *arguments = &measured->arguments;
    const double since = mf_now();
    setenv("MOONFUSE_CACHE", measured->cache.text, true);
    mf_script script;
    mf_workload workload = {0};
    mf_runner runner = {0};
    const mf_program *program = NULL;
    const bool ok =
        mf_open_graph(&script, arguments, NULL, 0, error) == MF_SUCCESS &&
        mf_open_workload(&workload, arguments, error) &&
        mf_compile(script.graph, &(mf_purpose){mf_chosen_purpose(arguments, script.graph)}, 1,
                   &arguments->settings, &program, error) &&
        mf_fill_workload(&workload, &program, 1, (mf_random_request){.rows = arguments->batch}, error) &&
        mf_open_workload_runner(&runner, &workload, program, &workload.weights, error) &&
        mf_time_steps(&runner, &workload.batch, since, MF_BENCH_SECONDS, timing, error);
    if (runner.step.faults && !arguments->in)
        mf_fail(error, "%s on random inputs; give a batch with --in", error->message);
    mf_close_runner(&runner);
    mf_close_workload(&workload);
    mf_close_script(&script);
    return ok;
}

static bool time_variant(const mf_arguments *arguments, bool fuse, mf_timing *timing, mf_error *error)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : P_tmpdir;
    variant measured = {*arguments, mf_join_path(folder, "moonfuse-bench-XXXXXX")};
    measured.arguments.settings.fuse = fuse;
    if (!mkdtemp(measured.cache.text))
        return mf_fail(error, "cannot make a folder in %s: %s", folder, strerror(errno));
    const bool ok = mf_time_apart(measure, &measured, timing, error);
    mf_error ignored; /* a folder left behind should not cost the measurement */
    mf_remove_tree(measured.cache.text, &ignored);
    return ok;
}

static json_t *as_json(const mf_timing *timing)
{
    if (!timing)
        return NULL;
    return json_pack("{s:f, s:f, s:f, s:o?}", "step_ms", timing->step_ms, "first_step_s",
                     timing->first_step_s, "peak_mb", timing->peak_mb, "loss", json_real(timing->loss));
}

static void print_json(const mf_timing *fused, const mf_timing *unfused)
{
    json_t *results = json_pack("{s:o*, s:o*}", "fused", as_json(fused), "unfused", as_json(unfused));
    json_dumpf(results, stdout, JSON_REAL_PRECISION(7));
    putchar('\n');
    json_decref(results);
}

static mf_status check_usage(const mf_arguments *arguments, mf_error *error)
{
    if (arguments->in && arguments->batch) {
        mf_fail(error, "--batch sizes random inputs, so it cannot go with --in");
        return MF_WRONG_USAGE;
    }
    if (arguments->fused_only && !arguments->settings.fuse) {
        mf_fail(error, "--fused-only and --no-fuse together leave nothing to time");
        return MF_WRONG_USAGE;
    }
    mf_script script;
    const mf_status status = mf_open_graph(&script, arguments, NULL, 0, error);
    mf_close_script(&script);
    return status;
}

static mf_status bench(const mf_arguments *arguments, mf_error *error)
{
    const mf_status status = check_usage(arguments, error);
    if (status != MF_SUCCESS)
        return status;
    mf_timing timings[2] = {0};
    mf_timing *fused = arguments->settings.fuse ? &timings[0] : NULL;
    mf_timing *unfused = arguments->fused_only ? NULL : &timings[1];
    if ((fused && !time_variant(arguments, true, fused, error)) ||
        (unfused && !time_variant(arguments, false, unfused, error)))
        return MF_FAILURE;
    if (arguments->json)
        print_json(fused, unfused);
    else
        mf_print_timings(fused, unfused, stdout);
    return MF_SUCCESS;
}

const mf_verb mf_bench_verb = {
    .name = "bench",
    .operands = "GRAPH",
    .summary = "Time a training step, fused and unfused",
    .optional = "in batch fused-only json freeze program",
    .run = bench,
};
