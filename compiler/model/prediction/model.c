/* Opens a model folder: its graph, its task's state and its best weights. */
#include "model/prediction/model.h"

#include <inttypes.h>
#include <math.h>

#include "data/task/ids.h"
#include "model/folder/folder.h"
#include "model/folder/weights.h"
#include "model/graph/programs.h"

static bool open_task(mf_model *model, const char *folder, const mf_arguments *arguments, mf_error *error)
{
    json_t *state = mf_read_task_state(folder, error);
    const bool ok = state &&
                    mf_open_task(&model->task, &model->script, state, arguments->labels, NULL, error) &&
                    mf_choose_ids(&model->task, arguments->ids, error);
    if (ok)
        mf_give_task_text(&model->task, "columns", arguments->columns);
    json_decref(state);
    return ok;
}

mf_status mf_read_model(mf_model *model, const mf_arguments *arguments, mf_error *error)
{
    const char *folder = arguments->operands.items[0];
    *model = (mf_model){0};
    mf_pool pool = {0};
    mf_manifest manifest = {0};
    const bool is_model = mf_read_manifest(&manifest, folder, &pool, error);
    model->batch_size = arguments->batch ? arguments->batch : manifest.batch;
    mf_free_pool(&pool);
    const mf_status status = is_model ? mf_open_graph(&model->script, arguments, NULL, 0, error) : MF_FAILURE;
    if (status != MF_SUCCESS)
        return status;
    return mf_status_of(
        mf_read_best_weights(&model->weights, folder, mf_outline_of(model->script.graph), error) &&
        (arguments->library || mf_check_unedited(&model->weights, folder, error)));
}

mf_status mf_open_model(mf_model *model, const mf_arguments *arguments, mf_purpose purpose, mf_error *error)
{
    const char *folder = arguments->operands.items[0];
    const mf_path weights = mf_join_path(folder, MF_WEIGHTS_FILE);
    const mf_status status = mf_read_model(model, arguments, error);
    if (status != MF_SUCCESS)
        return status;
    const bool has_task = mf_has_task(&model->script);
    purpose = has_task ? MF_INFER : purpose;
    if ((arguments->ids || arguments->columns) && !has_task) {
        mf_fail(error, "%s is for a task, and this graph has none", arguments->ids ? "--ids" : "--columns");
        return MF_WRONG_USAGE;
    }
    if (has_task &&
        !(open_task(model, folder, arguments, error) &&
          (mf_recall_tuning(&model->task, &model->weights, error) || mf_fail_in(error, "%s", weights.text))))
        return MF_FAILURE;
    if (arguments->has_threshold && !(has_task && mf_set_threshold(&model->task, arguments->threshold))) {
        mf_fail(error, "--threshold is for a model whose answers go by one, and this model's do not");
        return MF_WRONG_USAGE;
    }
    const mf_program *program = NULL;
    return mf_status_of(
        mf_obtain_programs(arguments->library, &model->script, arguments, &purpose, 1, &program, error) &&
        (mf_check_weights(program, &model->weights, error) || mf_fail_in(error, "%s", weights.text)) &&
        mf_open_runner(&model->runner, program, &model->weights, arguments->threads, error));
}

void mf_close_model(mf_model *model)
{
    mf_close_runner(&model->runner);
    mf_free_tensors(&model->weights);
    mf_close_script(&model->script);
}

/* Infinities may be a mask's. */
static bool check_numbers(const mf_dataset *dataset, const char *path, mf_error *error)
{
    const mf_batch *all = &dataset->all;
    for (int at = 0; at < all->columns.count; at++) {
        const mf_tensor *column = all->columns.items[at];
        int64_t element = mf_find_nan(column), row = 0;
        if (element < 0)
            continue;
        while ((element -= mf_block_size(all->counts, &all->sizes, &column->shape, row)) >= 0)
            row++;
        return mf_fail(error, "%s: \"%s\" has a NaN in row %" PRId64 ", counting from 0", path, column->name,
                       row);
    }
    return true;
}

bool mf_read_tensor_data(mf_dataset *dataset, const char *path, const mf_program *const *programs,
                         int program_count, mf_error *error)
{
    mf_tensors header = {0};
    const bool is_tensors = mf_read_metadata(&header, path, error);
    mf_free_tensors(&header);
    if (is_tensors)
        return mf_read_dataset(dataset, path, programs, program_count, error) &&
               check_numbers(dataset, path, error);
    return mf_fail(error,
                   "%s\nThe graph has no task, so its data must be a safetensors file. To read text, give "
                   "mf.model a `task`",
                   error->message);
}

json_t *mf_score_loss(mf_runner *runner, mf_selection examples, int64_t batch_size, mf_error *error)
{
    mf_batch outputs = {0};
    const bool ran = (examples.count > 0 || mf_fail(error, "there are no examples to score")) &&
                     mf_run_examples(runner, examples, batch_size, &outputs, error);
    const double loss = ran ? mf_element(mf_find_tensor(&outputs.columns, "loss"), 0) : 0;
    mf_free_batch(&outputs);
    if (!ran || (isnan(loss) && !mf_fail(error, "the loss on the examples that are scored is NaN")))
        return NULL;
    /* It falls as the loss rises, and unlike an exponential still tells large losses apart. */
    const double score = !isfinite(loss) ? 0 : loss >= 0 ? 100 / (1 + loss) : 100 * (1 - loss);
    return json_pack("{s:f, s:s, s:o?, s:I}", "score", score, "metric", "100 / (1 + loss)", "loss",
                     json_real(loss), "examples", (json_int_t)examples.count);
}
