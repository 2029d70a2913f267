/* The weights and the one batch that a verb runs on. */
#include "model/graph/workload.h"

#include "model/folder/folder.h"
#include "model/folder/weights.h"
#include "moonfuse/train.h"

bool mf_open_workload(mf_workload *workload, const mf_arguments *arguments, mf_error *error)
{
    *workload = (mf_workload){
        .arguments = arguments,
        .step = {.number = 1, .total_steps = arguments->steps > 0 ? arguments->steps : 1},
    };
    if (arguments->in && !mf_read_tensors(&workload->weights, arguments->in, error))
        return false;
    if (!mf_recall_step(&workload->weights, &workload->step, error))
        return mf_fail_in(error, "%s", arguments->in);
    if (arguments->has_seed)
        workload->step.seed = (uint64_t)arguments->seed;
    return true;
}

void mf_close_workload(mf_workload *workload)
{
    mf_free_tensors(&workload->weights);
    mf_free_batch(&workload->batch);
}

void mf_mark_ancestors(const mf_graph *graph, bool *marks)
{
    for (int id = graph->nodes.count - 1; id >= 0; id--)
        for (int at = 0; marks[id] && at < graph->nodes.items[id]->arg_count; at++)
            marks[graph->nodes.items[id]->args[at]->id] = true;
}

bool mf_can_compute_loss(const mf_workload *workload, const mf_graph *graph)
{
    if (!graph->loss || !workload->arguments->in)
        return graph->loss != NULL;
    bool *needed = MF_NEW(graph->pool, bool, graph->nodes.count);
    needed[graph->loss->id] = true;
    mf_mark_ancestors(graph, needed);
    MF_EACH (mf_node *, node, graph->declared) {
        const mf_buffer *input = mf_declared_as(*node, MF_INPUT);
        if (input && needed[(*node)->id] && !mf_find_tensor(&workload->weights, input->name)) {
            fprintf(stderr, "note: %s lacks input \"%s\", so there is no loss\n", workload->arguments->in,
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

/* Parameters come from --in if it has any, or else from a model folder, or else from their starting values.
 */
static bool fill_weights(mf_workload *workload, const mf_program *const *programs, int program_count,
                         mf_error *error)
{
    const mf_arguments *arguments = workload->arguments;
    mf_tensors *weights = &workload->weights;
    const mf_path trained = mf_join_path(arguments->operands.items[0], MF_WEIGHTS_FILE);
    const char *source = NULL;
    for (int at = 0; at < program_count; at++)
        source = has_any_parameter(weights, programs[at]) ? arguments->in : source;
    if (!source && mf_names_model_folder(arguments)) {
        source = trained.text;
        if (!mf_read_best_weights(weights, arguments->operands.items[0], programs[0], error))
            return false;
    }
    const mf_buffer *state = source ? mf_missing_model_state(programs[0], weights) : NULL;
    if (state && source != arguments->in)
        return mf_fail(error, "%s: state \"%s\" is missing", source, state->name);
    if (state)
        fprintf(stderr, "note: %s lacks state \"%s\", so it gets its starting value\n", source, state->name);
    workload->has_starting_weights = !source;
    if (!source && arguments->in && mf_missing_parameter(programs[0], weights))
        fprintf(stderr, "note: %s has none of the graph's parameters, so they get their starting values\n",
                arguments->in);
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
    const char *file = workload->arguments->in;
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
           fill_weights(workload, programs, program_count, error);
}

bool mf_open_workload_runner(mf_runner *runner, const mf_workload *workload, const mf_program *program,
                             const mf_tensors *weights, mf_error *error)
{
    const bool ok = mf_open_runner(runner, program, weights, workload->arguments->threads, error);
    runner->step.seed = workload->step.seed;
    runner->step.number = workload->step.number;
    runner->step.total_steps = workload->step.total_steps;
    return ok;
}
