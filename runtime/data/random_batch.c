/* Random batches that pass a program's index checks. */
#include <math.h>

#include "../core/internal.h"
#include "moonfuse/bench.h"
#include "moonfuse/random.h"

typedef struct {
    mf_batch *batch;
    const mf_program *const *programs;
    int program_count;
    mf_random_request request;
    uint64_t key;
} generator;

static int64_t draw_between(generator *make, int64_t least, int64_t most)
{
    make->key = mf_mix64(make->key);
    return most <= least ? least : least + (int64_t)(make->key % (uint64_t)(most - least + 1));
}

/* Of a top-level count. */
static int64_t fewest_rows(const generator *make, mf_axis count)
{
    int64_t fewest = 1;
    for (int program = 0; program < make->program_count; program++)
        for (int at = 0; at < make->programs[program]->check_count; at++) {
            const mf_index_check *check = &make->programs[program]->checks[at];
            fewest = check->limit == count && check->taken > fewest ? check->taken : fewest;
        }
    return fewest;
}

static void choose_rows(generator *make)
{
    const mf_counts *counts = make->batch->counts;
    for (int at = 0; at < counts->count; at++) {
        double rows = (double)counts->items[at].typical;
        if (make->request.rows > 0) /* the first count is top-level, since a parent precedes its axes */
            rows *= (double)make->request.rows / fmax(1, (double)counts->items[0].typical);
        else if (make->request.small)
            rows = (double)draw_between(make, 4, 7);
        if (at > 0 || make->request.rows <= 0) /* a size that was asked for stands, and fails its check */
            rows = fmax(rows, (double)fewest_rows(make, MF_COUNT(at)));
        if (!counts->items[at].parent)
            make->batch->sizes.rows[at] = llround(fmin(fmax(1, rows), INT32_MAX));
    }
}

static bool choose_lengths(generator *make, int index, mf_error *error)
{
    const mf_count *count = &make->batch->counts->items[index];
    const mf_buffer declared = {.name = count->name, .dtype = MF_INT, .shape = {1, {count->parent}}};
    const mf_tensor *column = mf_add_column(make->batch, &declared, error);
    if (!column)
        return false;
    int32_t *lengths = column->data;
    const int64_t typical = count->typical < INT32_MAX / 2 ? count->typical : INT32_MAX / 2;
    for (int64_t row = 0; row < column->count; row++)
        lengths[row] =
            (int32_t)(make->request.small ? draw_between(make, 2, 7)
                                          : draw_between(make, typical - typical / 2, typical + typical / 2));
    if (make->request.small) {
        /* The edges: none, one, and more than a vector holds. */
        const int32_t edges[] = {make->request.no_empty || count->nonempty, 1,
                                 (int32_t)draw_between(make, 17, 20)};
        const int64_t first = draw_between(make, 0, column->count - 1);
        for (int at = 0; at < 3; at++)
            lengths[(first + at) % column->count] = edges[at];
    }
    return mf_use_lengths(make->batch, MF_COUNT(index), column, error);
}

/* Gives each example the rows that a check needs of it. Returns whether any lacked them. */
static bool fill_indexed_examples(mf_batch *batch, const mf_index_check *check)
{
    if (!mf_is_ragged(batch->counts, check->limit))
        return false;
    const mf_tensor *column =
        mf_find_tensor(&batch->columns, batch->counts->items[mf_count_index(check->limit)].name);
    int32_t *lengths = column->data;
    bool changed = false;
    for (int64_t row = 0; row < column->count; row++) {
        if (lengths[row] < mf_rows_needed(check) &&
            mf_block_size(batch->counts, &batch->sizes, &check->shape, row) > 0) {
            lengths[row] = (int32_t)mf_rows_needed(check);
            changed = true;
        }
    }
    return changed;
}

static bool choose_sizes(generator *make, mf_error *error)
{
    choose_rows(make);
    for (int at = 0; at < make->batch->counts->count; at++)
        if (make->batch->counts->items[at].parent && !choose_lengths(make, at, error))
            return false;
    for (bool changed = true; changed;) { /* a new row may hold indices into another axis */
        changed = false;
        for (int program = 0; program < make->program_count; program++)
            for (int at = 0; at < make->programs[program]->check_count; at++)
                changed |= fill_indexed_examples(make->batch, &make->programs[program]->checks[at]);
    }
    return true;
}

/* The least limit that any program puts on an input in one of its rows, or 2 if there is none. */
static int64_t least_limit(const generator *make, const mf_tensor *column, int64_t row)
{
    int64_t least = column->into ? make->batch->sizes.rows[mf_count_index(column->into)] : INT64_MAX;
    for (int index = 0; index < make->program_count; index++) {
        const mf_program *program = make->programs[index];
        for (int at = 0; at < program->check_count; at++) {
            const mf_index_check *check = &program->checks[at];
            if (check->input == MF_COMPUTED ||
                mf_find_tensor(&make->batch->columns, program->buffers[check->input].name) != column)
                continue;
            const int64_t limit = mf_index_limit(make->batch, &column->shape, check->limit, row);
            least = limit < least ? limit : least;
        }
    }
    return least == INT64_MAX ? 2 : least;
}

static bool add_input(generator *make, const mf_buffer *input, mf_error *error)
{
    const mf_batch *batch = make->batch;
    mf_tensor *column = mf_add_column(make->batch, input, error);
    if (!column)
        return false;
    if (column->dtype == MF_FLOAT) {
        mf_fill_random(column, (mf_init){MF_NORMAL, .spread = 1}, make->request.seed);
        return true;
    }
    make->key = mf_key_of(column->name, make->request.seed);
    int64_t end = 0;
    for (int64_t row = 0, at = 0; at < column->count; row++) {
        const int64_t limit = least_limit(make, column, row);
        for (end += mf_block_size(batch->counts, &batch->sizes, &column->shape, row); at < end; at++)
            ((int32_t *)column->data)[at] = (int32_t)draw_between(make, 0, limit - 1);
    }
    return true;
}

bool mf_random_batch(mf_batch *batch, const mf_program *const *programs, int program_count,
                     mf_random_request request, mf_error *error)
{
    generator make = {batch, programs, program_count, request, mf_mix64(request.seed)};
    batch->counts = programs[0]->counts;
    bool ok = choose_sizes(&make, error);
    for (int program = 0; program < program_count; program++) {
        for (int at = 0; ok && at < programs[program]->buffer_count; at++) {
            const mf_buffer *buffer = &programs[program]->buffers[at];
            if (buffer->role == MF_INPUT && !mf_find_tensor(&batch->columns, buffer->name))
                ok = add_input(&make, buffer, error);
        }
    }
    return ok;
}
