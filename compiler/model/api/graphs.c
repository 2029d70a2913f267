/* The functions of moonfuse.h on a compiled graph. */
#include "model/api/call.h"
#include "model/api/options.h"
#include "model/api/tensors.h"
#include "model/graph/compiled.h"

struct moonfuse_graph {
    mf_handle handle;
    mf_workload_request request;
    mf_compiled_graph compiled;
};

static const mf_option compile_options[] = {
    {"steps", MF_NUMBER_OPTION, .offset = offsetof(mf_workload_request, steps), 1, INT64_MAX},
    {"program", MF_TEXT_OPTION, .offset = offsetof(mf_workload_request, program), .choices = "infer|train"},
    {0},
};

static mf_outcome compile(mf_api_call *call, mf_error *error)
{
    moonfuse_graph *graph = (moonfuse_graph *)call->handle;
    mf_workload_request *request = &graph->request;
    mf_pool *pool = &graph->handle.pool;
    request->graph.name = mf_format(pool, "%s", call->subject);
    const mf_option_group groups[] = {{compile_options, request}, {mf_freeze_options, &request->graph}, {0}};
    const mf_outcome read =
        mf_read_graph_options(call->options, groups, &request->graph, &request->execution, pool, error);
    return read == MF_DONE ? mf_open_compiled(&graph->compiled, request, error) : read;
}

moonfuse_graph *moonfuse_compile(const char *graph, const char *const *options,
                                 const moonfuse_callbacks *callbacks, moonfuse_error *error)
{
    moonfuse_graph *made =
        mf_require_path(graph, "graph", error) ? mf_new_handle(sizeof *made, callbacks, error) : NULL;
    if (!made ||
        mf_serve(&(mf_api_call){compile, &made->handle, .subject = graph, .options = options}, error))
        return made;
    moonfuse_close_graph(made);
    return NULL;
}

static void close_graph(mf_handle *handle)
{
    mf_close_compiled(&((moonfuse_graph *)handle)->compiled);
}

void moonfuse_close_graph(moonfuse_graph *graph)
{
    mf_free_handle((mf_handle *)graph, close_graph);
}

/* A call that takes tensors, gives them, or both. */
typedef struct exchange {
    mf_outcome (*work)(mf_compiled_graph *graph, struct exchange *job, mf_error *error);
    const moonfuse_tensor *given;
    int count;
    bool gives_tensors;

    mf_tensors in, out;
    double loss;
    moonfuse_tensors *result;
} exchange;

static mf_outcome make_exchange(mf_api_call *call, mf_error *error)
{
    exchange *job = call->others;
    if (!mf_borrow_tensors(&job->in, job->given, job->count, error))
        return MF_MISUSED;
    const mf_outcome outcome = job->work(&((moonfuse_graph *)call->handle)->compiled, job, error);
    if (outcome != MF_DONE || !job->gives_tensors)
        return outcome;
    job->result = mf_give_tensors(&job->out, error);
    return mf_outcome_of(job->result != NULL);
}

static bool serve_exchange(moonfuse_graph *graph, exchange *job, moonfuse_error *error)
{
    const bool ok = mf_require(graph, "graph", error) &&
                    mf_serve(&(mf_api_call){make_exchange, &graph->handle, .others = job}, error);
    mf_free_tensors(&job->in);
    mf_free_tensors(&job->out);
    return ok;
}

static mf_outcome step(mf_compiled_graph *graph, exchange *job, mf_error *error)
{
    return mf_step_compiled(graph, &job->in, &job->loss, error);
}

bool moonfuse_step(moonfuse_graph *graph, const moonfuse_tensor *inputs, int count, double *loss,
                   moonfuse_error *error)
{
    exchange job = {step, inputs, .count = count};
    const bool ok = serve_exchange(graph, &job, error);
    if (ok && loss)
        *loss = job.loss;
    return ok;
}

static mf_outcome run(mf_compiled_graph *graph, exchange *job, mf_error *error)
{
    return mf_run_compiled(graph, &job->in, &job->out, error);
}

moonfuse_tensors *moonfuse_run(moonfuse_graph *graph, const moonfuse_tensor *inputs, int count,
                               moonfuse_error *error)
{
    exchange job = {run, inputs, count, .gives_tensors = true};
    return serve_exchange(graph, &job, error) ? job.result : NULL;
}

static mf_outcome get_weights(mf_compiled_graph *graph, exchange *job, mf_error *error)
{
    return mf_outcome_of(mf_get_compiled_weights(graph, &job->out, error));
}

moonfuse_tensors *moonfuse_get_weights(moonfuse_graph *graph, moonfuse_error *error)
{
    exchange job = {get_weights, .gives_tensors = true};
    return serve_exchange(graph, &job, error) ? job.result : NULL;
}

static mf_outcome set_weights(mf_compiled_graph *graph, exchange *job, mf_error *error)
{
    return mf_set_compiled_weights(graph, &job->in, error);
}

bool moonfuse_set_weights(moonfuse_graph *graph, const moonfuse_tensor *weights, int count,
                          moonfuse_error *error)
{
    return serve_exchange(graph, &(exchange){set_weights, weights, .count = count}, error);
}
