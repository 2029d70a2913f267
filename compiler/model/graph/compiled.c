/* A runner may keep what it derived from the weights when it opened. So whatever changes them closes the
 * runners that did not make the change. */
#include "model/graph/compiled.h"

#include <inttypes.h>
#include <string.h>

#include "ir/graph/model_states.h"
#include "ir/ops/ops.h"
#include "model/folder/weights.h"

static bool reads_total_steps(const mf_graph *graph)
{
    MF_EACH (mf_node *, node, graph->nodes)
        if ((*node)->op == &mf_total_steps_op)
            return true;
    return false;
}

mf_outcome mf_open_compiled(mf_compiled_graph *graph, const mf_workload_request *request, mf_error *error)
{
    const mf_outcome opened = mf_open_graph(&graph->script, &request->graph, (mf_definitions){0}, error);
    if (opened != MF_DONE)
        return opened;
    const mf_graph *written = graph->script.graph;
    const bool can_train =
        written->updates.count > 0 && !mf_is_quantised(request->execution.settings.precision);
    const bool trains = request->program ? mf_chosen_purpose(request, written) == MF_TRAIN : can_train;
    const mf_purpose purposes[] = {MF_INFER, MF_TRAIN};
    const mf_program *programs[MF_LENGTH(purposes)] = {0};
    const int count = trains ? 2 : 1;
    if (!mf_open_workload(&graph->workload, request, error) ||
        !mf_compile_for(&graph->workload, written, purposes, count, programs, error))
        return MF_FAILED;
    graph->inference = programs[0];
    graph->update = programs[1];
    graph->has_schedule = reads_total_steps(written);
    return mf_outcome_of(mf_fill_weights(&graph->workload, programs, count, error) &&
                         mf_check_unedited(&graph->workload.weights, request->graph.name, error));
}

void mf_close_compiled(mf_compiled_graph *graph)
{
    mf_close_runner(&graph->inferring);
    mf_close_runner(&graph->updating);
    mf_close_workload(&graph->workload);

    mf_close_script(&graph->script);
}

/* An input of either program, or the sizes of a count. */
static bool is_input_name(const mf_compiled_graph *graph, const char *name)
{
    const mf_graph *written = graph->script.graph;
    for (int at = 0; at < written->counts.count; at++)
        if (strcmp(written->counts.items[at].name, name) == 0)
            return true;
    return mf_find_declared(written, name, MF_INPUT) != NULL;
}

static bool take_batch(mf_compiled_graph *graph, const mf_program *program, const mf_tensors *inputs,
                       mf_error *error)
{
    for (int at = 0; at < inputs->count; at++)
        if (!is_input_name(graph, inputs->items[at]->name))
            return mf_fail(error, "%s has no input \"%s\"", graph->script.graph->name,
                           inputs->items[at]->name);
    mf_batch *batch = &graph->workload.batch;
    mf_free_batch(batch);
    return mf_pack_inputs(batch, program, inputs, error) && mf_check_batch(program, batch, error);
}

static mf_outcome run_program(mf_compiled_graph *graph, const mf_program *program, mf_runner *runner,
                              const mf_tensors *inputs, mf_error *error)
{
    mf_workload *workload = &graph->workload;
    if (!take_batch(graph, program, inputs, error))
        return MF_MISUSED;
    if (!runner->program && !mf_open_workload_runner(runner, workload, program, &workload->weights, error)) {
        mf_close_runner(runner);
        return MF_FAILED;
    }
    runner->step.number = workload->step.number;
    return mf_outcome_of(mf_run_step(runner, &workload->batch, error));
}

mf_outcome mf_step_compiled(mf_compiled_graph *graph, const mf_tensors *inputs, double *loss, mf_error *error)
{
    const mf_graph *written = graph->script.graph;
    if (!graph->update)
        return MF_MISUSE(error, "%s %s, so it cannot take a step", written->name,
                         written->updates.count ? "was compiled for inference, as with int8 or program=infer"
                                                : "has no loss or no optimizer");
    if (graph->has_schedule && graph->workload.step.number > graph->workload.request->steps)
        return MF_MISUSE(
            error,
            "%s has a schedule, and this is step %" PRId64
            ": compile it with steps=N (in Python, total_steps=N), where N is the length of the whole run",
            written->name, graph->workload.step.number);
    const mf_outcome outcome = run_program(graph, graph->update, &graph->updating, inputs, error);
    if (outcome == MF_DONE) {
        mf_close_runner(&graph->inferring);
        *loss = mf_last_loss(&graph->updating);
        graph->workload.step.number++;
    }
    return outcome;
}

mf_outcome mf_run_compiled(mf_compiled_graph *graph, const mf_tensors *inputs, mf_tensors *outputs,
                           mf_error *error)
{
    const mf_outcome outcome = run_program(graph, graph->inference, &graph->inferring, inputs, error);
    return outcome == MF_DONE ? mf_outcome_of(mf_pad_columns(outputs, &graph->inferring.outputs, error))
                              : outcome;
}

/* NULL for an optimizer's state, and for a parameter that no program reads. */
static mf_tensor *find_model_weight(const mf_compiled_graph *graph, const char *name)
{
    const mf_buffer *state = mf_find_declared(graph->script.graph, name, MF_STATE);
    return state && !mf_is_model_weight(state) ? NULL : mf_find_tensor(&graph->workload.weights, name);
}

bool mf_get_compiled_weights(mf_compiled_graph *graph, mf_tensors *copies, mf_error *error)
{
    MF_EACH (mf_node *, node, graph->script.graph->declared) {
        const mf_buffer *declared = mf_model_weight_of(*node);
        const mf_tensor *weight = declared ? mf_find_tensor(&graph->workload.weights, declared->name) : NULL;
        if (weight && !(mf_fetch_tensor(weight, error) && mf_add_copy(copies, weight, error)))
            return false;
    }
    return true;
}

static bool check_replacement(const mf_compiled_graph *graph, const mf_tensor *given, mf_error *error)
{
    const mf_tensor *weight = find_model_weight(graph, given->name);
    if (!weight)
        return mf_fail(error, "%s has no weight \"%s\"", graph->script.graph->name, given->name);
    if (given->dtype != weight->dtype || !mf_same_shape(&given->shape, &weight->shape))
        return mf_fail(error, "\"%s\" is %s, and the graph needs %s", given->name,
                       mf_type_text(NULL, given->dtype, &given->shape).text,
                       mf_type_text(NULL, weight->dtype, &weight->shape).text);
    return mf_find_nan(given) < 0 || mf_fail(error, "\"%s\" holds a NaN", given->name);
}

mf_outcome mf_set_compiled_weights(mf_compiled_graph *graph, const mf_tensors *given, mf_error *error)
{
    for (int at = 0; at < given->count; at++)
        if (!check_replacement(graph, given->items[at], error))
            return MF_MISUSED;
    if (!mf_fetch_tensors(&graph->workload.weights, error))
        return MF_FAILED;
    mf_close_runner(&graph->inferring);
    mf_close_runner(&graph->updating);
    for (int at = 0; at < given->count; at++) {
        const mf_tensor *from = given->items[at];
        if (from->count > 0)
            memcpy(find_model_weight(graph, from->name)->data, from->data, mf_tensor_bytes(from));
    }
    return MF_DONE;
}
