/* Batches, and what a program requires of them. */
#include "moonfuse/batch.h"

#include <inttypes.h>
#include <string.h>

#include "internal.h"
#include "moonfuse/runner.h"

void mf_free_batch(mf_batch *batch)
{
    mf_free_tensors(&batch->columns);
    *batch = (mf_batch){0};
}

mf_tensor *mf_add_column(mf_batch *batch, const mf_buffer *declared, mf_error *error)
{
    mf_tensor *column =
        mf_add_empty_tensor(&batch->columns, declared->name, declared->dtype, declared->shape, error);
    if (!column ||
        !mf_resize_tensor(column, mf_element_count(batch->counts, &batch->sizes, &declared->shape), error))
        return NULL;
    column->into = declared->into;
    memset(column->data, 0, mf_tensor_bytes(column));
    return column;
}

bool mf_add_lengths(mf_batch *batch, mf_axis ragged, const int32_t *lengths, mf_error *error)
{
    const mf_count *count = &batch->counts->items[mf_count_index(ragged)];
    const mf_buffer declared = {.name = count->name, .dtype = MF_INT, .shape = {1, {count->parent}}};
    mf_tensor *column = mf_add_column(batch, &declared, error);
    if (!column)
        return false;
    if (column->count > 0)
        memcpy(column->data, lengths, (size_t)column->count * sizeof *lengths);
    return mf_use_lengths(batch, ragged, column, error);
}

bool mf_use_lengths(mf_batch *batch, mf_axis ragged, const mf_tensor *column, mf_error *error)
{
    const int32_t *lengths = column->data;
    for (int64_t row = 0; row < column->count; row++) {
        if (lengths[row] < 0) {
            mf_fail(error, "the length %" PRId32 " is negative", lengths[row]);
            return mf_fail_in_element(error, batch, column, row);
        }
    }
    batch->sizes.lengths[mf_count_index(ragged)] = lengths;
    return true;
}

bool mf_fail_in_element(mf_error *error, const mf_batch *batch, const mf_tensor *column, int64_t at)
{
    const mf_shape *shape = &column->shape;
    if (shape->rank == 0 || !mf_is_count(shape->axes[0]))
        return mf_fail_in(error, "input \"%s\", element %" PRId64, column->name, at);
    int64_t row = 0;
    while ((at -= mf_block_size(batch->counts, &batch->sizes, shape, row)) >= 0)
        row++;
    if (batch->source.dataset && batch->source.dataset->is_whole)
        return mf_fail_in(error, "input \"%s\", row %" PRId64, column->name, row);
    return mf_fail_in(error, "input \"%s\", example %" PRId64, column->name,
                      mf_example_of_row(batch, shape->axes[0], row));
}

int64_t mf_index_limit(const mf_batch *batch, const mf_shape *input, mf_axis limit, int64_t example)
{
    const mf_axis parent = mf_is_count(limit) ? batch->counts->items[mf_count_index(limit)].parent : 0;
    if (parent == 0 || (input->rank > 0 && input->axes[0] == parent))
        return mf_axis_size(batch->counts, &batch->sizes, limit, example);
    /* The input is broadcast to every example, so it must suit the shortest. */
    int64_t shortest = INT32_MAX;
    for (int64_t row = 0; row < batch->sizes.rows[mf_count_index(parent)]; row++) {
        const int64_t length = mf_axis_size(batch->counts, &batch->sizes, limit, row);
        shortest = length < shortest ? length : shortest;
    }
    return shortest;
}

static bool check_indices(const mf_batch *batch, const mf_tensor *column, const mf_index_check *check,
                          mf_error *error)
{
    const mf_shape *shape = &column->shape;
    const int32_t *values = column->data;
    int64_t end = 0;
    for (int64_t row = 0, at = 0; at < column->count; row++) {
        const int64_t limit = mf_index_limit(batch, shape, check->limit, row);
        for (end += mf_block_size(batch->counts, &batch->sizes, shape, row); at < end; at++) {
            if (values[at] >= 0 && values[at] < limit)
                continue;
            mf_fail(error, "index %" PRId32 " is outside [0, %" PRId64 "), where %s uses it", values[at],
                    limit, check->origin);
            return mf_fail_in_element(error, batch, column, at);
        }
    }
    return true;
}

static bool refuse_short_axis(const mf_batch *batch, const mf_index_check *check, int64_t size,
                              mf_error *error)
{
    const mf_short_text name = mf_axis_text(batch->counts, check->limit);
    if (check->taken == 0)
        return mf_fail(error, "axis %s is empty, but %s indexes it", name.text, check->origin);
    return mf_fail(error, "axis %s has size %" PRId64 ", but the topk at %s takes %" PRId64, name.text, size,
                   check->origin, check->taken);
}

static bool check_rows_needed(const mf_batch *batch, const mf_index_check *check, mf_error *error)
{
    const mf_counts *counts = batch->counts;
    if (!mf_is_ragged(counts, check->limit)) {
        const int64_t size = mf_axis_size(counts, &batch->sizes, check->limit, 0);
        return size >= mf_rows_needed(check) || mf_element_count(counts, &batch->sizes, &check->shape) == 0 ||
               refuse_short_axis(batch, check, size, error);
    }
    const mf_axis parent = counts->items[mf_count_index(check->limit)].parent;
    for (int64_t row = 0; row < batch->sizes.rows[mf_count_index(parent)]; row++) {
        const int64_t size = mf_axis_size(counts, &batch->sizes, check->limit, row);
        if (size < mf_rows_needed(check) && mf_block_size(counts, &batch->sizes, &check->shape, row) > 0) {
            refuse_short_axis(batch, check, size, error);
            return mf_fail_in(error, "example %" PRId64, mf_example_of_row(batch, parent, row));
        }
    }
    return true;
}

static bool check_lengths(const mf_count *count, const int32_t *lengths, const mf_batch *batch,
                          mf_error *error)
{
    if (!lengths)
        return mf_fail(error, "the batch lacks the lengths of \"%s\"", count->name);
    for (int64_t row = 0; count->nonempty && row < batch->sizes.rows[mf_count_index(count->parent)]; row++)
        if (lengths[row] == 0)
            return mf_fail(error, "example %" PRId64 ": axis %s is empty, but the graph declares it nonempty",
                           mf_example_of_row(batch, count->parent, row), count->name);
    return true;
}

static bool check_sizes(const mf_counts *counts, const mf_batch *batch, mf_error *error)
{
    if (!batch->counts || batch->counts->count != counts->count)
        return mf_fail(error, "the batch is empty, or was made for another graph");
    for (int at = 0; at < counts->count; at++)
        if (counts->items[at].parent &&
            !check_lengths(&counts->items[at], batch->sizes.lengths[at], batch, error))
            return false;
    return true;
}

static bool check_input(const mf_buffer *input, const mf_batch *batch, mf_error *error)
{
    const mf_tensor *column = mf_find_tensor(&batch->columns, input->name);
    if (column && column->dtype == input->dtype && mf_same_shape(&column->shape, &input->shape) &&
        column->count == mf_element_count(batch->counts, &batch->sizes, &input->shape))
        return true;
    return mf_fail(error, "the batch %s input \"%s\", which is %s",
                   column ? "has the wrong type or size of" : "lacks", input->name,
                   mf_type_text(batch->counts, input->dtype, &input->shape).text);
}

bool mf_check_batch(const mf_program *program, const mf_batch *batch, mf_error *error)
{
    bool ok = check_sizes(program->counts, batch, error);
    for (int at = 0; ok && at < program->buffer_count; at++)
        ok = program->buffers[at].role != MF_INPUT || check_input(&program->buffers[at], batch, error);
    for (int at = 0; ok && at < program->check_count; at++) {
        const mf_index_check *check = &program->checks[at];
        if (check->input == MF_COMPUTED)
            ok = check_rows_needed(batch, check, error);
        else
            ok = check_indices(batch, mf_find_tensor(&batch->columns, program->buffers[check->input].name),
                               check, error);
    }
    return ok;
}
