#include "model/graph/workload.h"

#include <string.h>

#include "model/folder/folder.h"
#include "model/folder/weights.h"
#include "moonfuse/notes.h"
#include "moonfuse/train.h"

mf_purpose mf_chosen_purpose(const mf_workload_request *request, const mf_graph *graph)
{
    for (mf_purpose purpose = MF_INFER; request->program && purpose <= MF_SCORE; purpose++)
        if (strcmp(request->program, mf_purpose_name(purpose)) == 0)
            return purpose;
    return graph->loss && !mf_is_quantised(request->execution.settings.precision) ? MF_TRAIN : MF_INFER;
}

bool mf_open_workload(mf_workload *workload, const mf_workload_request *request, mf_error *error)
{
    *workload = (mf_workload){
        .request = request,
        .settings = request->execution.settings,
        .step = {.number = 1, .total_steps = request->steps > 0 ? request->steps : 1},
    };
    workload->settings.fixes_weights = true;
    if (request->graph.tensors && !mf_read_tensors(&workload->weights, request->graph.tensors, error))
        return false;
    if (!mf_recall_step(&workload->weights, &workload->step, error))
        return mf_fail_in(error, "%s", request->graph.tensors);
    if (request->execution.has_seed)
        workload->step.seed = (uint64_t)request->execution.seed;
    return true;
}

void mf_close_workload(mf_workload *workload)
{
    mf_free_tensors(&workload->weights);
    mf_free_batch(&workload->batch);
    MF_EACH (const mf_program *, program, workload->programs)
        mf_release_program(*program);
    mf_free_pool(&workload->pool);
}

static bool keep_programs(mf_workload *workload, const mf_program *const *programs, int count)
{
    for (int at = 0; at < count; at++)
        MF_PUSH(&workload->pool, workload->programs, programs[at]);
    return true;
}

bool mf_load_for(mf_workload *workload, mf_plan *const *plans, int count, const mf_program **programs,
                 mf_error *error)
{
    return mf_load_plans(plans, count, &workload->settings, programs, error) &&
           keep_programs(workload, programs, count);
}

bool mf_compile_for(mf_workload *workload, const mf_graph *graph, const mf_purpose *purposes, int count,
                    const mf_program **programs, mf_error *error)
{
    return mf_compile(graph, purposes, count, &workload->settings, programs, error) &&
           keep_programs(workload, programs, count);
}

typedef struct {
    const mf_workload_request *request;
    mf_workload_user *use;
    const void *context;
    mf_script script;
    mf_workload workload;
} usage;

static mf_outcome open_and_use(void *context, mf_error *error)
{
    usage *job = context;
    const mf_outcome opened = mf_open_graph(&job->script, &job->request->graph, (mf_definitions){0}, error);
    if (opened != MF_DONE)
        return opened;
    return mf_open_workload(&job->workload, job->request, error)
               ? job->use(&job->workload, &job->script, job->context, error)
               : MF_FAILED;
}

mf_outcome mf_use_workload(const mf_workload_request *request, mf_workload_user *use, const void *context,
                           mf_error *error)
{
    usage job = {request, use, .context = context};
    const mf_outcome outcome = mf_attempt(open_and_use, &job, error);
    mf_close_workload(&job.workload);
    mf_close_script(&job.script);
    return outcome;
}

void mf_mark_ancestors(const mf_graph *graph, bool *marks)
{
    for (int id = graph->nodes.count - 1; id >= 0; id--)
        for (int at = 0; marks[id] && at < graph->nodes.items[id]->arg_count; at++)
            marks[graph->nodes.items[id]->args[at]->id] = true;
}

bool mf_can_compute_loss(const mf_workload *workload, const mf_graph *graph)
{
    if (!graph->loss || !workload->request->graph.tensors)
        return graph->loss != NULL;
    bool *needed = MF_NEW(graph->pool, bool, graph->nodes.count);
    needed[graph->loss->id] = true;
    mf_mark_ancestors(graph, needed);
    MF_EACH (mf_node *, node, graph->declared) {
        const mf_buffer *input = mf_declared_as(*node, MF_INPUT);
        if (input && needed[(*node)->id] && !mf_find_tensor(&workload->weights, input->name)) {
            mf_send_note("note: %s lacks input \"%s\", so there is no loss", workload->request->graph.tensors,
                         input->name);
            return false;
        }
    }
    return true;
}

static bool has_any_parameter(const mf_tensors *file, const mf_program *program)
{
    for (int at = 0; at < program->buffer_count; at++)
        if (program->buffers[at].role == MF_PARAMETER && mf_find_tensor(file, program->buffers[at].name))
            return true;
    return false;
}

/* Parameters come from the file if it has any, or else from a model folder, or else from their starting
 * values.
 */
bool mf_fill_weights(mf_workload *workload, const mf_program *const *programs, int program_count,
                     mf_error *error)
{
    const mf_workload_request *request = workload->request;
    mf_tensors *weights = &workload->weights;
    const mf_path trained = mf_join_path(request->graph.name, MF_WEIGHTS_FILE);
    const char *source = NULL;
    for (int at = 0; at < program_count; at++)
        source = has_any_parameter(weights, programs[at]) ? request->graph.tensors : source;
    if (!source && mf_names_model_folder(&request->graph)) {
        source = trained.text;
        if (!mf_read_best_weights(weights, request->graph.name, programs[0], error))
            return false;
    }
    const mf_buffer *state = source ? mf_missing_model_state(programs[0], weights) : NULL;
    if (state && source != request->graph.tensors)
        return mf_fail(error, "%s: state \"%s\" is missing", source, state->name);
    if (state)
        mf_send_note("note: %s lacks state \"%s\", so it gets its starting value", source, state->name);
    workload->has_starting_weights = !source;
    if (!source && request->graph.tensors && mf_missing_parameter(programs[0], weights))
        mf_send_note("note: %s has none of the graph's parameters, so they get their starting values",
                     request->graph.tensors);
    for (int at = 0; at < program_count; at++) {
        const mf_buffer *missing = source ? mf_missing_parameter(programs[at], weights) : NULL;
        if (missing)
            return mf_fail(error, "%s: parameter \"%s\" is missing, and should be %s", source, missing->name,
                           mf_type_text(NULL, missing->dtype, &missing->shape).text);
        if (!mf_init_weights(weights, programs[at], workload->step.seed, error))
            return false;
        if (!mf_check_weights(programs[at], weights, error))
            return source && mf_fail_in(error, "%s", source);
    }
    return true;
}

bool mf_fill_batch(mf_workload *workload, const mf_program *const *programs, int program_count,
                   mf_random_request random, mf_error *error)
{
    const char *file = workload->request->graph.tensors;
    mf_batch *batch = &workload->batch;
    random.seed = workload->step.seed;
    mf_free_batch(batch);
    bool ok = file || mf_random_batch(batch, programs, program_count, random, error);
    for (int at = 0; ok && at < program_count; at++)
        ok = (!file || mf_pack_inputs(batch, programs[at], &workload->weights, error)) &&
             mf_check_batch(programs[at], batch, error);
    return ok || mf_fail_in(error, "%s", file ? file : "random inputs");
}

bool mf_fill_workload(mf_workload *workload, const mf_program *const *programs, int program_count,
                      mf_random_request random, mf_error *error)
{
    return mf_fill_batch(workload, programs, program_count, random, error) &&
           mf_fill_weights(workload, programs, program_count, error);
}

bool mf_prepare_workload(mf_workload *workload, const mf_program *program, mf_purpose purpose,
                         mf_error *error)
{
    return purpose == MF_TRAIN ||
           mf_prepare_weights(&workload->weights, program, workload->request->execution.threads, error);
}

bool mf_open_workload_runner(mf_runner *runner, const mf_workload *workload, const mf_program *program,
                             const mf_tensors *weights, mf_error *error)
{
    const bool ok = mf_open_runner(runner, program, weights, workload->request->execution.threads, error);
    runner->step.seed = workload->step.seed;
    runner->step.number = workload->step.number;
    runner->step.total_steps = workload->step.total_steps;
    return ok;
}
