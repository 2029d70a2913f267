/* The functions of moonfuse.h that run a graph on one batch: run, check, explain and bench. */
#include "model/tools/tools.h"

#include <errno.h>
#include <string.h>

#include "model/api/call.h"
#include "model/api/options.h"

#define AT(field) .offset = offsetof(mf_workload_request, field)

static const mf_option steps_options[] = {{"steps", MF_NUMBER_OPTION, AT(steps), 0, INT32_MAX}, {0}};
static const mf_option file_options[] = {{"in", MF_TEXT_OPTION, AT(graph.tensors)}, {0}};
static const mf_option timing_options[] = {
    {"in", MF_TEXT_OPTION, AT(graph.tensors)},
    {"batch", MF_NUMBER_OPTION, AT(batch), 1, INT32_MAX},
    {"program", MF_TEXT_OPTION, AT(program), .choices = "infer|evaluate|differentiate|train|score"},
    {0},
};

/* `own` has the tool's options that are not about its workload, or is {0}. */
static mf_outcome read_workload(mf_api_call *call, const mf_option *table, mf_option_group own,
                                mf_workload_request *workload, mf_error *error)
{
    *workload = (mf_workload_request){.graph = {call->subject, .tensors = call->input}};
    const mf_option_group groups[] = {{table, workload}, {mf_freeze_options, &workload->graph}, own, {0}};
    return mf_read_graph_options(call->options, groups, &workload->graph, &workload->execution, &call->pool,
                                 error);
}

static mf_outcome run_file(mf_api_call *call, mf_error *error)
{
    static const mf_option table[] = {
        {"grad", MF_SWITCH_OPTION, .offset = offsetof(mf_run_request, adds_gradients)},
        {"dump", MF_LIST_OPTION, .offset = offsetof(mf_run_request, dumps)},
        {0}};
    mf_workload_request workload;
    mf_run_request request = {.out = call->out};
    const mf_outcome read =
        read_workload(call, steps_options, (mf_option_group){table, &request}, &workload, error);
    return read == MF_DONE ? mf_run_graph(&workload, &request, error) : read;
}

bool moonfuse_run_file(const char *graph, const char *in, const char *out, const char *const *options,
                       const moonfuse_callbacks *callbacks, moonfuse_error *error)
{
    return mf_require_path(graph, "graph", error) && mf_require_path(in, "in", error) &&
           mf_require_path(out, "out", error) &&
           mf_serve(&(mf_api_call){run_file, NULL, callbacks, graph, in, out, .options = options}, error);
}

/* Work that wrote to the call's stream has failed if the stream did. */
static mf_outcome after_writing(const mf_api_call *call, mf_outcome outcome, mf_error *error)
{
    const bool is_written = fflush(call->stream) == 0 && !ferror(call->stream);
    return outcome != MF_DONE
               ? outcome
               : mf_outcome_of(is_written || mf_fail(error, "cannot write the results: %s", strerror(errno)));
}

static mf_outcome check(mf_api_call *call, mf_error *error)
{
    mf_workload_request workload;
    const mf_outcome read = read_workload(call, file_options, (mf_option_group){0}, &workload, error);
    return read == MF_DONE ? after_writing(call, mf_check_graph(&workload, call->stream, error), error)
                           : read;
}

static mf_outcome explain(mf_api_call *call, mf_error *error)
{
    static const mf_option table[] = {
        {"dot", MF_SWITCH_OPTION, .offset = offsetof(mf_explain_request, as_drawing)},
        {"profile", MF_SWITCH_OPTION, .offset = offsetof(mf_explain_request, profiles)},
        {0}};
    mf_workload_request workload;
    mf_explain_request request = {.out = call->stream};
    const mf_outcome read =
        read_workload(call, timing_options, (mf_option_group){table, &request}, &workload, error);
    return read == MF_DONE ? after_writing(call, mf_explain_graph(&workload, &request, error), error) : read;
}

static mf_outcome bench(mf_api_call *call, mf_error *error)
{
    static const mf_option table[] = {
        {"json", MF_SWITCH_OPTION, .offset = offsetof(mf_bench_request, as_json)},
        {"fused-only", MF_SWITCH_OPTION, .offset = offsetof(mf_bench_request, fused_only)},
        {0}};
    mf_workload_request workload;
    mf_bench_request request = {.out = call->stream};
    const mf_outcome read =
        read_workload(call, timing_options, (mf_option_group){table, &request}, &workload, error);
    return read == MF_DONE ? after_writing(call, mf_bench_graph(&workload, &request, error), error) : read;
}

static bool serve_tool(mf_api_call call, moonfuse_error *error)
{
    return mf_require_path(call.subject, "graph", error) && mf_require(call.stream, "out", error) &&
           mf_serve(&call, error);
}

bool moonfuse_check(const char *graph, const char *const *options, const moonfuse_callbacks *callbacks,
                    FILE *out, moonfuse_error *error)
{
    return serve_tool((mf_api_call){check, NULL, callbacks, graph, .options = options, .stream = out}, error);
}

bool moonfuse_explain(const char *graph, const char *const *options, const moonfuse_callbacks *callbacks,
                      FILE *out, moonfuse_error *error)
{
    return serve_tool((mf_api_call){explain, NULL, callbacks, graph, .options = options, .stream = out},
                      error);
}

bool moonfuse_bench(const char *graph, const char *const *options, const moonfuse_callbacks *callbacks,
                    FILE *out, moonfuse_error *error)
{
    return serve_tool((mf_api_call){bench, NULL, callbacks, graph, .options = options, .stream = out}, error);
}
