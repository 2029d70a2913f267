/* Datasets. Building one and gathering from it are the same work: appending rows of one batch to another. */
#include "moonfuse/dataset.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../core/internal.h"
#include "moonfuse/random.h"
#include "moonfuse/runner.h"

/* A batch's extents are its rows of each count, then its elements of each column. */
static int extent_count(const mf_batch *batch)
{
    return batch->counts->count + batch->columns.count;
}

static int64_t extent(const mf_batch *batch, int index)
{
    const int counts = batch->counts->count;
    return index < counts ? batch->sizes.rows[index] : batch->columns.items[index - counts]->count;
}

/* An example of a dataset, or with no `starts`, a whole batch. */
typedef struct {
    const mf_batch *batch;
    const int64_t *starts;
} part;

static mf_span span_of(part rows, int index)
{
    if (!rows.starts)
        return (mf_span){0, extent(rows.batch, index)};
    return (mf_span){rows.starts[index], rows.starts[extent_count(rows.batch) + index] - rows.starts[index]};
}

static part example_of(const mf_dataset *dataset, int64_t number)
{
    return (part){&dataset->all, dataset->starts + number * extent_count(&dataset->all)};
}

static bool is_divisible(const mf_counts *counts, const mf_tensor *column)
{
    bool ok = !column->into || mf_has_count(&column->shape);
    for (int at = 1; at < column->shape.rank; at++)
        ok = ok && (!mf_is_count(column->shape.axes[at]) || mf_is_ragged(counts, column->shape.axes[at]));
    return ok;
}

static bool check_divisible(const mf_batch *batch, mf_error *error)
{
    const mf_counts *counts = batch->counts;
    for (int at = 0; at < batch->columns.count; at++) {
        const mf_tensor *column = batch->columns.items[at];
        if (!is_divisible(counts, column))
            return mf_fail(error,
                           "\"%s\" is %s, which cannot be divided among examples: it needs one top-level "
                           "count, as its first axis",
                           column->name, mf_type_text(counts, column->dtype, &column->shape).text);
    }
    return true;
}

/* Gives an empty batch the columns of another: with no rows, or whole if all examples share them. */
static bool copy_layout(mf_batch *batch, const mf_batch *model, mf_error *error)
{
    batch->counts = model->counts;
    for (int at = 0; at < model->columns.count; at++) {
        const mf_tensor *from = model->columns.items[at];
        mf_tensor *to = mf_add_empty_tensor(&batch->columns, from->name, from->dtype, from->shape, error);
        if (!to || !mf_resize_tensor(to, mf_has_count(&from->shape) ? 0 : from->count, error))
            return false;
        to->into = from->into;
        memcpy(to->data, from->data, mf_tensor_bytes(to));
    }
    return true;
}

static void bind_lengths(mf_batch *batch)
{
    for (int at = 0; at < batch->counts->count; at++) {
        const mf_tensor *lengths = mf_find_tensor(&batch->columns, batch->counts->items[at].name);
        batch->sizes.lengths[at] = lengths ? lengths->data : NULL;
    }
}

static bool append_part(mf_batch *batch, part rows, mf_error *error)
{
    const mf_counts *counts = batch->counts;
    for (int at = 0; at < batch->columns.count; at++) {
        mf_tensor *column = batch->columns.items[at];
        if (!mf_has_count(&column->shape))
            continue;
        const mf_span elements = span_of(rows, counts->count + at);
        if (!mf_resize_tensor(column, column->count + elements.count, error))
            return false;
        int32_t *added = mf_element_address(column, column->count - elements.count);
        memcpy(added, mf_element_address(rows.batch->columns.items[at], elements.first),
               (size_t)mf_bytes_of(column->dtype, elements.count));
        if (column->into) {
            const int into = mf_count_index(column->into);
            const int64_t offset = batch->sizes.rows[into] - span_of(rows, into).first;
            for (int64_t element = 0; element < elements.count; element++)
                added[element] = (int32_t)(added[element] + offset);
        }
    }
    for (int at = 0; at < counts->count; at++)
        batch->sizes.rows[at] += span_of(rows, at).count;
    bind_lengths(batch);
    return true;
}

static bool check_same_columns(const mf_batch *batch, const mf_batch *more, mf_error *error)
{
    if (batch->columns.count != more->columns.count)
        return mf_fail(error, "it has %d inputs, and those before it have %d", more->columns.count,
                       batch->columns.count);
    for (int at = 0; at < batch->columns.count; at++) {
        const mf_tensor *a = batch->columns.items[at], *b = more->columns.items[at];
        if (strcmp(a->name, b->name) != 0 || a->dtype != b->dtype || !mf_same_shape(&a->shape, &b->shape))
            return mf_fail(error, "it has input \"%s\" where those before it have \"%s\"", b->name, a->name);
    }
    return true;
}

bool mf_append_batch(mf_batch *batch, const mf_batch *more, mf_error *error)
{
    return (batch->counts ? check_same_columns(batch, more, error)
                          : check_divisible(more, error) && copy_layout(batch, more, error)) &&
           append_part(batch, (part){more, NULL}, error);
}

/* A row number that left its example would point at a different one in every batch. */
static bool check_self_contained(part example, mf_error *error)
{
    const mf_batch *batch = example.batch;
    for (int at = 0; at < batch->columns.count; at++) {
        const mf_tensor *column = batch->columns.items[at];
        if (!column->into)
            continue;
        const mf_span elements = span_of(example, batch->counts->count + at);
        const mf_span rows = span_of(example, mf_count_index(column->into));
        for (int64_t element = 0; element < elements.count; element++) {
            const int32_t value = ((const int32_t *)column->data)[elements.first + element];
            if (value < rows.first || value >= rows.first + rows.count)
                return mf_fail(error,
                               "input \"%s\": index %" PRId32 " is outside [%" PRId64 ", %" PRId64
                               "), the example's own rows of %s",
                               column->name, value, rows.first, rows.first + rows.count,
                               mf_axis_text(batch->counts, column->into).text);
        }
    }
    return true;
}

static bool check_like_earlier(const mf_batch *all, const mf_batch *example, mf_error *error)
{
    if (all->counts && !check_same_columns(all, example, error))
        return false;
    for (int at = 0; at < all->columns.count; at++) {
        const mf_tensor *a = all->columns.items[at], *b = example->columns.items[at];
        if (!mf_has_count(&a->shape) && memcmp(a->data, b->data, mf_tensor_bytes(a)) != 0)
            return mf_fail(error, "input \"%s\" has no count, so it must be the same in all examples",
                           a->name);
    }
    return true;
}

/* Makes room in `starts` for this many examples. Its first row is zeros. */
static bool reserve_examples(mf_dataset *dataset, int64_t count, mf_error *error)
{
    if (count < dataset->capacity)
        return true;
    const size_t row_bytes = (size_t)extent_count(&dataset->all) * sizeof(int64_t);
    const int64_t capacity = count + 1 + dataset->capacity;
    int64_t *starts = mf_allocate_aligned(capacity, row_bytes, error);
    if (!starts)
        return mf_fail_in(error, "the table of examples");
    memset(starts, 0, row_bytes);
    if (dataset->starts)
        memcpy(starts, dataset->starts, (size_t)dataset->capacity * row_bytes);
    free(dataset->starts);
    dataset->starts = starts;
    dataset->capacity = capacity;
    return true;
}

/* Makes an example of all the rows that no earlier one has. */
static void end_example(mf_dataset *dataset)
{
    mf_batch *all = &dataset->all;
    int64_t *ends = dataset->starts + ++dataset->example_count * extent_count(all);
    for (int at = 0; at < extent_count(all); at++)
        ends[at] = extent(all, at);
    all->source = mf_all_examples(dataset);
}

bool mf_add_example(mf_dataset *dataset, const mf_batch *example, mf_error *error)
{
    mf_batch *all = &dataset->all;
    if (!check_self_contained((part){example, NULL}, error) || !check_like_earlier(all, example, error) ||
        !mf_append_batch(all, example, error) ||
        !reserve_examples(dataset, dataset->example_count + 1, error))
        return mf_fail_in(error, "example %" PRId64, dataset->example_count);
    end_example(dataset);
    return true;
}

/* The rows that all top-level counts have. One that nothing uses has none. */
static bool count_rows(const mf_batch *batch, int64_t *rows, mf_error *error)
{
    const mf_counts *counts = batch->counts;
    bool has_count = false;
    for (int at = 0; at < batch->columns.count; at++)
        has_count = has_count || mf_has_count(&batch->columns.items[at]->shape);
    int most = 0;
    for (int at = 0; at < counts->count; at++)
        most = batch->sizes.rows[at] > batch->sizes.rows[most] ? at : most;
    *rows = batch->sizes.rows[most];
    for (int at = 0; at < counts->count; at++) {
        const int64_t own = batch->sizes.rows[at];
        if (!counts->items[at].parent && own != *rows &&
            (own > 0 || mf_column_with_axis(batch, MF_COUNT(at))))
            return mf_fail(
                error,
                "an example is a row of each count, but \"%s\" has %" PRId64 " and \"%s\" has %" PRId64
                ". To take the file whole, as a graph of nodes and edges, declare its indices with `into`",
                counts->items[most].name, *rows, counts->items[at].name, own);
    }
    return has_count || mf_fail(error, "no input has a count, so there are no examples to tell apart");
}

bool mf_split_rows(mf_dataset *dataset, mf_batch *batch, mf_error *error)
{
    mf_batch *all = &dataset->all;
    *all = *batch;
    *batch = (mf_batch){0};
    int64_t rows = 0;
    if (!check_divisible(all, error) || !count_rows(all, &rows, error) ||
        !reserve_examples(dataset, rows, error))
        return false;
    const int counts = all->counts->count, extents = extent_count(all);
    for (int64_t row = 0; row < rows; row++) {
        int64_t *starts = dataset->starts + row * extents, *ends = starts + extents;
        for (int at = 0; at < counts; at++)
            ends[at] = all->counts->items[at].parent ? 0 : row + 1;
        for (int at = counts; at < extents; at++)
            ends[at] = starts[at] +
                       mf_block_size(all->counts, &all->sizes, &all->columns.items[at - counts]->shape, row);
        if (!check_self_contained(example_of(dataset, row), error))
            return mf_fail_in(error, "example %" PRId64, row);
    }
    dataset->example_count = rows;
    all->source = mf_all_examples(dataset);
    return true;
}

/* Whether each element points at the row that has its own row's number. */
static bool points_at_own_rows(const mf_batch *batch, const mf_tensor *column)
{
    const int64_t rows = batch->sizes.rows[mf_count_index(column->shape.axes[0])];
    const int32_t *next = column->data;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t left = mf_block_size(batch->counts, &batch->sizes, &column->shape, row); left > 0;
             left--)
            if (*next++ != row)
                return false;
    return rows == batch->sizes.rows[mf_count_index(column->into)];
}

static bool has_linked_rows(const mf_batch *batch)
{
    for (int at = 0; at < batch->columns.count; at++) {
        const mf_tensor *column = batch->columns.items[at];
        if (!is_divisible(batch->counts, column) || (column->into && !points_at_own_rows(batch, column)))
            return true;
    }
    return false;
}

/* It takes the batch over, as mf_split_rows does. */
static bool keep_whole(mf_dataset *dataset, mf_batch *batch, mf_error *error)
{
    dataset->all = *batch;
    *batch = (mf_batch){0};
    dataset->is_whole = true;
    if (!reserve_examples(dataset, 1, error))
        return false;
    end_example(dataset);
    mf_name_example(dataset, 0, "the file, which is taken whole,");
    return true;
}

/* A file's only tensor is a program's only input, whatever it is called. */
static bool name_lone_tensor(mf_tensors *file, const mf_program *program, mf_error *error)
{
    const char *name = NULL;
    int inputs = 0;
    for (const mf_buffer *buffer = program->buffers; buffer < program->buffers + program->buffer_count;
         buffer++)
        if (buffer->role == MF_INPUT && inputs++ == 0)
            name = buffer->name;
    if (file->count != 1 || inputs != 1 || mf_find_tensor(file, name))
        return true;
    mf_tensor renamed = *file->items[0];
    renamed.name = (char *)name;
    return mf_share_tensor(file, &renamed, error);
}

bool mf_pack_dataset(mf_dataset *dataset, mf_tensors *padded, mf_division division,
                     const mf_program *const *programs, int program_count, mf_error *error)
{
    mf_batch batch = {.counts = programs[0]->counts};
    bool ok = name_lone_tensor(padded, programs[0], error);
    for (int at = 0; ok && at < program_count; at++)
        ok = mf_pack_inputs(&batch, programs[at], padded, error);
    const bool is_whole =
        division == MF_WHOLE || (ok && division == MF_WHOLE_IF_LINKED && has_linked_rows(&batch));
    ok = ok && (is_whole ? keep_whole : mf_split_rows)(dataset, &batch, error);
    mf_free_batch(&batch);
    return ok;
}

bool mf_read_dataset(mf_dataset *dataset, const char *path, const mf_program *const *programs,
                     int program_count, mf_error *error)
{
    mf_tensors file = {0};
    const bool read = mf_read_tensors(&file, path, error);
    bool ok = read && mf_pack_dataset(dataset, &file, MF_BY_ROWS, programs, program_count, error);
    mf_free_tensors(&file);
    for (int at = 0; ok && at < program_count; at++)
        ok = mf_check_batch(programs[at], &dataset->all, error);
    return ok || (read && mf_fail_in(error, "%s", path));
}

void mf_free_dataset(mf_dataset *dataset)
{
    mf_free_batch(&dataset->all);
    free(dataset->starts);
    free(dataset->file_rows);
    for (int64_t at = 0; at < dataset->name_count; at++)
        free(dataset->names[at]);
    free((void *)dataset->names);
    *dataset = (mf_dataset){0};
}

/* A name only serves a message, so one that there is no memory for is left out. */
void mf_name_example(mf_dataset *dataset, int64_t number, const char *name)
{
    if (number >= dataset->name_count) {
        const int64_t count = 2 * number + 1;
        char **names = (char **)reallocarray((void *)dataset->names, (size_t)count, sizeof *names);
        if (!names)
            return;
        for (dataset->names = names; dataset->name_count < count; dataset->name_count++)
            names[dataset->name_count] = NULL;
    }
    free(dataset->names[number]);
    dataset->names[number] = strdup(name);
}

void mf_shuffle(int64_t *numbers, int64_t count, uint64_t key)
{
    for (int64_t last = count - 1; last > 0; last--) {
        key = mf_mix64(key);
        const int64_t chosen = (int64_t)(key % (uint64_t)(last + 1)), number = numbers[chosen];
        numbers[chosen] = numbers[last];
        numbers[last] = number;
    }
}

bool mf_gather_examples(mf_batch *batch, mf_selection examples, mf_error *error)
{
    if (!batch->counts && !copy_layout(batch, &examples.dataset->all, error))
        return false;
    batch->sizes = (mf_sizes){0};
    batch->source = examples;
    for (int at = 0; at < batch->columns.count; at++)
        if (mf_has_count(&batch->columns.items[at]->shape))
            batch->columns.items[at]->count = 0;
    bind_lengths(batch); /* even with no examples */
    for (int64_t at = 0; at < examples.count; at++)
        if (!append_part(batch, example_of(examples.dataset, mf_example_number(examples, at)), error))
            return false;
    return true;
}

const mf_batch *mf_batch_of(mf_selection examples, mf_batch *room, mf_error *error)
{
    if (examples.dataset->is_whole && examples.count == 1)
        return &examples.dataset->all;
    return mf_gather_examples(room, examples, error) ? room : NULL;
}
