/* Runs a program on its device: binds the weights, checks each batch, and turns faults into errors. */
#include "moonfuse/runner.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"
#include "internal.h"
#include "moonfuse/threads.h"

static bool bind_buffer(mf_runner *runner, int index, const mf_tensors *weights, mf_error *error)
{
    const mf_buffer *buffer = &runner->program->buffers[index];
    runner->weights[index] = mf_is_weight(buffer) ? mf_find_tensor(weights, buffer->name) : NULL;
    if (buffer->role != MF_OUTPUT)
        return true;
    const mf_tensor output = {.name = (char *)buffer->name, .dtype = buffer->dtype, .shape = buffer->shape};
    return mf_share_tensor(&runner->outputs.columns, &output, error);
}

bool mf_open_runner(mf_runner *runner, const mf_program *program, const mf_tensors *weights, int threads,
                    mf_error *error)
{
    *runner = (mf_runner){.program = program, .all_weights = weights};
    if (program->version != MF_PROGRAM_VERSION)
        return mf_fail(error, "the program has version %d and the runtime %d: generate it again",
                       program->version, MF_PROGRAM_VERSION);
    runner->backend = program->backend ? program->backend
                      : program->cuda  ? &mf_cuda_backend
                                       : &mf_cpu_backend;
    runner->outputs.counts = program->counts;
    runner->step =
        (mf_step){.number = 1, .total_steps = 1, .threads = threads > 0 ? threads : mf_default_threads()};
    runner->accepts_fewer_threads = threads <= 0;
    runner->weights = (mf_tensor **)mf_allocate_aligned(program->buffer_count, sizeof(mf_tensor *), error);
    bool ok = runner->weights && mf_check_weights(program, weights, error);
    for (int at = 0; ok && at < program->buffer_count; at++)
        ok = bind_buffer(runner, at, weights, error);
    return ok && runner->backend->open(runner, error);
}

void mf_close_runner(mf_runner *runner)
{
    if (runner->state)
        runner->backend->close(runner);
    mf_free_batch(&runner->outputs);
    free((void *)runner->weights);
    *runner = (mf_runner){0};
}

bool mf_hold_batch(mf_runner *runner, const mf_batch *batch, mf_error *error)
{
    assert(runner->queued == 0);
    return mf_check_batch(runner->program, batch, error) && runner->backend->hold(runner, batch, error);
}

void mf_release_batch(mf_runner *runner)
{
    mf_error unused;
    runner->backend->hold(runner, NULL, &unused);
}

bool mf_queue_step(mf_runner *runner, const mf_batch *batch, mf_error *error)
{
    assert(mf_can_queue(runner));
    runner->step.faults = 0;
    runner->step.sizes = batch->sizes;
    if (!mf_check_batch(runner->program, batch, error) || !runner->backend->start(runner, batch, error))
        return false;
    runner->queued++;
    return true;
}

static bool check_faults(const mf_runner *runner, mf_error *error)
{
    if (runner->step.faults & MF_ZERO_DIVISOR)
        return mf_fail(error, "the graph divides an integer by zero");
    if (runner->step.faults & MF_NOT_A_MASK)
        return mf_fail(error, "a mask, or what meets one that ~ negates, holds a value other than 0 and 1. "
                              "Add a negative bias to the scores, and flip bits with x:bitwise_not()");
    if (runner->step.faults & MF_OVERFLOW)
        return mf_fail(error, "a sum or a power of integers is not a 32-bit integer");
    if (runner->step.faults & MF_BAD_INDEX)
        return mf_fail(error, "an index that the graph computes is out of range");
    if (runner->step.faults & MF_NOT_FINITE)
        return isfinite(mf_last_loss(runner))
                   ? mf_fail(error, "a gradient is not finite")
                   : mf_fail(error, "the loss is not finite (%g)", fabs(mf_last_loss(runner)));
    return true;
}

bool mf_await_step(mf_runner *runner, mf_error *error)
{
    assert(runner->queued > 0);
    const bool ok = runner->backend->finish(runner, error) && check_faults(runner, error);
    runner->queued = ok ? runner->queued - 1 : 0;
    return ok;
}

bool mf_run_step(mf_runner *runner, const mf_batch *batch, mf_error *error)
{
    if (!mf_queue_step(runner, batch, error))
        return false;
    runner->outputs.sizes = batch->sizes;
    runner->outputs.source = batch->source;
    memcpy(runner->outputs.padded, batch->padded, sizeof batch->padded);
    const bool ok = mf_await_step(runner, error), ran = ok || runner->step.faults;
    return ran && runner->backend->collect(runner, error) && ok;
}

double mf_last_loss(const mf_runner *runner)
{
    const mf_tensor *loss = mf_find_tensor(&runner->outputs.columns, "loss");
    return loss && loss->count == 1 ? mf_element(loss, 0) : NAN;
}

/* The outputs that have no count are means over the examples so far. */
typedef struct {
    double *exact; /* their elements, end to end */
    double share;  /* of the latest batch */
} running_means;

static bool update_means(const mf_batch *latest, running_means *means, mf_error *error)
{
    int64_t count = 0;
    for (int at = 0; at < latest->columns.count; at++)
        count += mf_has_count(&latest->columns.items[at]->shape) ? 0 : latest->columns.items[at]->count;
    if (!means->exact && !(means->exact = mf_allocate_zeros(count, sizeof(double), error)))
        return false;
    double *exact = means->exact;
    for (int at = 0; at < latest->columns.count; at++) {
        const mf_tensor *more = latest->columns.items[at];
        for (int64_t element = 0; !mf_has_count(&more->shape) && element < more->count; element++, exact++)
            *exact = (1 - means->share) * *exact + means->share * mf_element(more, element);
    }
    return true;
}

static void write_mean(mf_tensor *mean, const double *exact)
{
    const double rounding = 1e-5; /* of running means of 32-bit integers */
    for (int64_t element = 0; element < mean->count; element++)
        if (fabs(exact[element] - round(exact[element])) > rounding)
            mean->dtype = MF_FLOAT;
    for (int64_t element = 0; element < mean->count; element++)
        if (mean->dtype == MF_FLOAT)
            ((float *)mean->data)[element] = (float)exact[element];
        else
            ((int32_t *)mean->data)[element] = (int32_t)round(exact[element]);
}

static void write_means(mf_batch *outputs, const double *exact)
{
    for (int at = 0; at < outputs->columns.count; at++) {
        mf_tensor *mean = outputs->columns.items[at];
        if (!mf_has_count(&mean->shape)) {
            write_mean(mean, exact);
            exact += mean->count;
        }
    }
}

static bool join_outputs(mf_batch *outputs, const mf_runner *runner, const mf_batch *batch,
                         running_means *means, mf_error *error)
{
    const mf_counts *counts = batch->counts;
    mf_batch latest = {.counts = counts, .sizes = batch->sizes};
    bool ok = mf_share_tensors(&latest.columns, &runner->outputs.columns, error);
    for (int at = 0; ok && at < counts->count; at++)
        if (counts->items[at].parent)
            ok = mf_add_lengths(&latest, MF_COUNT(at), batch->sizes.lengths[at], error);
    ok = ok && mf_append_batch(outputs, &latest, error) && update_means(&latest, means, error);
    mf_free_batch(&latest);
    return ok;
}

bool mf_run_examples(mf_runner *runner, mf_selection examples, int64_t batch_size, mf_batch *outputs,
                     mf_error *error)
{
    mf_batch batch = {0};
    running_means means = {0};
    bool ok = batch_size > 0 || mf_fail(error, "the batch size must be at least 1");
    for (int64_t first = 0; ok && first < examples.count; first += batch.source.count) {
        const mf_selection some = mf_select_examples(examples, first, batch_size);
        means.share = (double)some.count / (double)(first + some.count);
        ok = mf_gather_examples(&batch, some, error) && mf_run_step(runner, &batch, error) &&
             join_outputs(outputs, runner, &batch, &means, error);
        if (!ok && runner->step.faults)
            mf_fail_in(error, "in the batch that starts with example %" PRId64, mf_example_number(some, 0));
    }
    if (ok && means.exact)
        write_means(outputs, means.exact);
    outputs->source = examples;
    free(means.exact);
    mf_free_batch(&batch);
    return ok;
}
