#include "model/corpus/tensor_data.h"

#include <inttypes.h>
#include <math.h>

/* It refuses only NaN, since a mask may hold infinities. */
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
