/* Each call has a runner of its own, so calls share nothing but the weights, which they only read. */
#include "tensors.h"

#include <stdlib.h>

#include "moonfuse/exported.h"
#include "moonfuse/files.h"
#include "moonfuse/memory.h"
#include "moonfuse/runner.h"
#include "moonfuse/threads.h"

struct mf_exported {
    const mf_program *program;
    mf_tensors weights;
    int threads;
};

struct mf_results {
    mf_tensors tensors;
};

typedef struct {
    mf_exported wanted, *opened;
    const char *layout, *folder;
} opening;

static bool open_model(void *context, mf_error *error)
{
    opening *call = context;
    mf_exported *model =
        mf_check_processor(call->wanted.program, error) ? mf_allocate_zeros(1, sizeof *model, error) : NULL;
    if (!model)
        return false;
    *model = call->wanted;
    if (mf_read_exported_weights(&model->weights, model->program, call->layout,
                                 mf_join_path(call->folder, "weights.safetensors").text, error) &&
        mf_prepare_weights(&model->weights, model->program, model->threads, error))
        call->opened = model;
    else
        mf_close_exported(model);
    return call->opened != NULL;
}

mf_exported *mf_open_exported(const mf_program *program, const char *layout, const char *folder, int threads,
                              mf_error *error)
{
    opening call = {{program, .threads = threads}, NULL, layout, folder};
    mf_call_with_stack(MF_STEP_STACK_BYTES, open_model, &call, error);
    return call.opened;
}

void mf_close_exported(mf_exported *model)
{
    if (model)
        mf_free_tensors(&model->weights);
    free(model);
}

static bool lend(mf_tensors *padded, const mf_array *array, mf_error *error)
{
    const mf_shape *shape = &array->shape;
    if (!array->name || shape->rank < 0 || shape->rank > MF_MAX_RANK || mf_has_count(shape) ||
        (array->dtype != MF_FLOAT && array->dtype != MF_INT))
        return mf_fail(error, "an input needs a name, a type, and up to %d sizes that are not negative",
                       MF_MAX_RANK);
    const mf_tensor tensor = {(char *)array->name, array->dtype, *shape,
                              .count = mf_element_count(NULL, NULL, shape), .data = (void *)array->data};
    return (tensor.data || tensor.count == 0 || mf_fail(error, "input \"%s\" has no data", array->name)) &&
           mf_share_tensor(padded, &tensor, error);
}

static mf_results *find_results(const mf_exported *model, const mf_array *inputs, int count, mf_error *error)
{
    mf_tensors padded = {0};
    mf_batch batch = {0};
    mf_runner runner = {0};
    mf_results *results = mf_allocate_zeros(1, sizeof *results, error);
    bool ok = results != NULL;
    for (int at = 0; ok && at < count; at++)
        ok = lend(&padded, &inputs[at], error);
    ok = ok && mf_pack_inputs(&batch, model->program, &padded, error) &&
         mf_open_runner(&runner, model->program, &model->weights, model->threads, error) &&
         mf_run_step(&runner, &batch, error) && mf_pad_columns(&results->tensors, &runner.outputs, error);
    mf_close_runner(&runner);
    mf_free_batch(&batch);
    mf_free_tensors(&padded);
    if (ok)
        return results;
    mf_free_results(results);
    return NULL;
}

typedef struct {
    const mf_exported *model;
    const mf_array *inputs;
    int count;
    mf_results *results;
} running;

static bool run_model(void *context, mf_error *error)
{
    running *call = context;
    call->results = find_results(call->model, call->inputs, call->count, error);
    return call->results != NULL;
}

mf_results *mf_run_exported(const mf_exported *model, const mf_array *inputs, int count, mf_error *error)
{
    running call = {model, inputs, count, NULL};
    mf_call_with_stack(MF_STEP_STACK_BYTES, run_model, &call, error);
    return call.results;
}

static mf_array as_array(const mf_tensor *tensor)
{
    return tensor ? (mf_array){tensor->name, tensor->dtype, tensor->shape, tensor->data} : (mf_array){0};
}

mf_array mf_exported_result(const mf_results *results, const char *name)
{
    return as_array(mf_find_tensor(&results->tensors, name));
}

mf_array mf_exported_result_at(const mf_results *results, int place)
{
    return as_array(place >= 0 && place < results->tensors.count ? results->tensors.items[place] : NULL);
}

void mf_free_results(mf_results *results)
{
    if (results)
        mf_free_tensors(&results->tensors);
    free(results);
}
