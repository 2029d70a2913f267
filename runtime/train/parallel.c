/* Each rank takes its share of a batch through three programs, and the ranks add up what lies between them.
 * All then make the same update, so their weights stay equal. */
#include "moonfuse/parallel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../core/backend.h"
#include "../core/internal.h"
#include "../devices.h"
#include "moonfuse/notes.h"
#include "moonfuse/random.h"

typedef struct {
    const mf_parallel_program *program;
    mf_runner totals, gradients, update;
    mf_batch share;
    const mf_linker *linker; /* NULL if the device has none */
    mf_link link;
    float loss;
} parallel_state;

static void link_devices(parallel_state *state)
{
    const mf_parallel_program *program = state->program;
    state->linker = mf_device_of(program->update)->linker;
    mf_error error;
    if (state->linker &&
        !state->linker->open(&state->link, program->cluster, program->place, &state->update, &error))
        mf_send_note("note: gradients will travel through the host, which is slower: %s", error.message);
}

static bool open_parallel(mf_runner *runner, mf_error *error)
{
    parallel_state *state = runner->state = mf_allocate_zeros(1, sizeof *state, error);
    if (!state)
        return false;
    const mf_parallel_program *program = state->program = (const mf_parallel_program *)runner->program;
    const int threads = runner->accepts_fewer_threads ? 0 : runner->step.threads;
    mf_tensor *loss = mf_find_tensor(&runner->outputs.columns, "loss");
    loss->data = &state->loss;
    loss->count = 1;
    if (!mf_open_runner(&state->totals, program->totals, runner->all_weights, threads, error) ||
        !mf_open_runner(&state->gradients, program->gradients, runner->all_weights, threads, error) ||
        !mf_open_runner(&state->update, program->update, runner->all_weights, threads, error))
        return false;
    link_devices(state);
    return true;
}

static void close_parallel(mf_runner *runner)
{
    parallel_state *state = runner->state;
    /* Every rank knows of a fault. They wait here while the first saves the batch, since the launcher ends
     * the job as soon as any of them exits. */
    if (runner->step.faults)
        state->program->cluster->unite(&(uint8_t){0}, 1);
    mf_close_runner(&state->totals);
    mf_close_runner(&state->gradients);
    mf_close_runner(&state->update);
    if (state->linker)
        state->linker->close(&state->link);
    mf_free_batch(&state->share);
    free(state);
}

typedef struct {
    int64_t number, elements;
} sized_example;

static int largest_first(const void *first, const void *second)
{
    const sized_example *a = first, *b = second;
    return a->elements != b->elements ? (a->elements < b->elements) - (a->elements > b->elements)
                                      : (a->number > b->number) - (a->number < b->number);
}

/* The largest example that is left goes to the rank that has least. `loads` has a zero for each rank. */
static int64_t deal(const mf_parallel_program *program, mf_selection all, sized_example *sized,
                    int64_t *loads, int64_t *own)
{
    for (int64_t at = 0; at < all.count; at++) {
        sized[at] = (sized_example){mf_example_number(all, at), 1};
        for (int column = 0; column < all.dataset->all.columns.count; column++)
            sized[at].elements += mf_elements_of_example(all.dataset, sized[at].number, column).count;
    }
    qsort(sized, (size_t)all.count, sizeof *sized, largest_first);
    int64_t count = 0;
    for (int64_t at = 0; at < all.count; at++) {
        int lightest = 0;
        for (int rank = 1; rank < program->place.ranks; rank++)
            lightest = loads[rank] < loads[lightest] ? rank : lightest;
        loads[lightest] += sized[at].elements;
        if (lightest == program->place.rank)
            own[count++] = sized[at].number;
    }
    return count;
}

static bool gather_share(parallel_state *state, mf_selection all, mf_error *error)
{
    sized_example *sized = mf_allocate_aligned(all.count, sizeof *sized, error);
    int64_t *own = mf_allocate_zeros(all.count + state->program->place.ranks, sizeof *own, error);
    const bool ok =
        sized && own &&
        mf_gather_examples(
            &state->share,
            (mf_selection){all.dataset, own, .count = deal(state->program, all, sized, own + all.count, own)},
            error);
    state->share.source = (mf_selection){0};
    free(sized);
    free(own);
    return ok;
}

static bool is_zero(const float *values, int64_t count)
{
    uint32_t bits = 0;
    for (int64_t at = 0; at < count && !bits; at++) {
        memcpy(&bits, &values[at], sizeof bits);
        bits <<= 1;
    }
    return !bits;
}

/* A large table's gradient travels as the rows that some rank touched. They are moved to its start meanwhile.
 */
static bool add_rows(const mf_cluster *cluster, const mf_tensor *table, mf_error *error)
{
    const int64_t rows = table->shape.axes[0], width = table->count / rows;
    const size_t row_bytes = (size_t)width * sizeof(float);
    float *values = table->data;
    uint8_t *touched = mf_allocate_aligned(rows, 1, error);
    if (!touched)
        return false;
    for (int64_t row = 0; row < rows; row++)
        touched[row] = !is_zero(values + row * width, width);
    cluster->unite(touched, rows);
    int64_t packed = 0;
    for (int64_t row = 0; row < rows; row++)
        if (touched[row] && packed++ < row)
            memcpy(values + (packed - 1) * width, values + row * width, row_bytes);
    cluster->add(values, packed * width);
    for (int64_t row = rows - 1, used = packed; row >= 0 && packed <= row; row--)
        if (touched[row])
            memcpy(values + row * width, values + --packed * width, row_bytes);
        else if (row < used)
            memset(values + row * width, 0, row_bytes);
    free(touched);
    return true;
}

static bool add_on_host(const mf_cluster *cluster, const mf_tensors *outputs, mf_error *error)
{
    enum { MANY_ROWS = 1024 }; /* a round figure: below it, the extra exchange outweighs the rows saved */
    for (int at = 0; at < outputs->count; at++) {
        const mf_tensor *output = outputs->items[at];
        if (output->shape.rank < 2 || output->shape.axes[0] < MANY_ROWS)
            cluster->add(output->data, output->count);
        else if (!add_rows(cluster, output, error))
            return false;
    }
    return true;
}

/* A fault is no failure here: the ranks must first tell each other of it. */
static bool run_part(mf_runner *whole, mf_runner *part, const mf_batch *batch, bool collects, mf_error *error)
{
    const parallel_state *state = whole->state;
    /* Each rank needs its own random values, or all would have the same dropout masks. */
    const uint64_t rank_salt = part == &state->update ? 0 : mf_mix64((uint64_t)state->program->place.rank);
    part->step.seed = whole->step.seed + rank_salt;
    part->step.number = whole->step.number;
    part->step.total_steps = whole->step.total_steps;
    const bool ok = collects ? mf_run_step(part, batch, error)
                             : mf_queue_step(part, batch, error) && mf_await_step(part, error);
    whole->step.faults |= part->step.faults;
    return ok || part->step.faults;
}

static bool add_up_gradients(parallel_state *state, mf_error *error)
{
    const mf_cluster *cluster = state->program->cluster;
    const mf_tensors *outputs = &state->gradients.outputs.columns;
    if (!state->link.communicator)
        return add_on_host(cluster, outputs, error);
    cluster->add(mf_find_tensor(outputs, "loss")->data, 1);
    return state->linker->add(&state->link, &state->gradients, &state->update, error);
}

static bool find_gradients(mf_runner *runner, mf_error *error)
{
    parallel_state *state = runner->state;
    mf_batch with_totals = {.counts = state->share.counts, .sizes = state->share.sizes};
    const bool ok = run_part(runner, &state->totals, &state->share, true, error) &&
                    add_on_host(state->program->cluster, &state->totals.outputs.columns, error) &&
                    mf_share_tensors(&with_totals.columns, &state->share.columns, error) &&
                    mf_share_tensors(&with_totals.columns, &state->totals.outputs.columns, error) &&
                    run_part(runner, &state->gradients, &with_totals, !state->link.communicator, error) &&
                    add_up_gradients(state, error);
    mf_free_batch(&with_totals);
    return ok;
}

static bool run_parallel(mf_runner *runner, const mf_batch *batch, mf_error *error)
{
    parallel_state *state = runner->state;
    if (!batch->source.dataset)
        return mf_fail(error, "a batch that ranks share must be gathered from a dataset");
    if (!gather_share(state, batch->source, error) || !find_gradients(runner, error))
        return false;
    state->loss = (float)mf_last_loss(&state->gradients);
    uint8_t faults = (uint8_t)(runner->step.faults | (isfinite(state->loss) ? 0 : MF_NOT_FINITE));
    state->program->cluster->unite(&faults, 1);
    runner->step.faults = faults;
    const mf_batch *sums = state->link.communicator ? &state->link.sums : &state->gradients.outputs;
    return faults || run_part(runner, &state->update, sums, false, error);
}

const mf_backend mf_parallel_backend = {
    .queue_length = 1,
    .open = open_parallel,
    .close = close_parallel,
    .hold = mf_use_in_place,
    .start = run_parallel,
    .finish = mf_already_done,
    .collect = mf_already_done,
};

bool mf_start_together(const mf_parallel_program *program, mf_training *training, mf_error *error)
{
    const mf_program *whole = &program->whole;
    if (!mf_init_weights(training->weights, whole, training->seed, error) ||
        !mf_fetch_tensors(training->weights, error))
        return false;
    program->cluster->broadcast(&training->position, sizeof training->position);
    for (const mf_buffer *buffer = whole->buffers; buffer < whole->buffers + whole->buffer_count; buffer++) {
        const mf_tensor *weight =
            mf_is_weight(buffer) ? mf_find_tensor(training->weights, buffer->name) : NULL;
        if (weight)
            program->cluster->broadcast(weight->data, (int64_t)mf_tensor_bytes(weight));
    }
    return true;
}
