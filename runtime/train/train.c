/* The training loop.
 *
 * An epoch's order follows from the seed and its number, and dropout from the seed and the step. So the step
 * count and the weights are the whole state of a run, and resuming needs no other path through the code. */
#include "moonfuse/train.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "../core/backend.h"
#include "../core/internal.h"
#include "moonfuse/bench.h"
#include "moonfuse/random.h"

enum { SHUFFLE_SALT = -1 }; /* the salts of random nodes are not negative */

typedef struct {
    int64_t count;
    double seconds; /* of all of them */
} tally;

typedef struct {
    mf_training *training;
    int64_t epoch_steps;
    mf_runner runner;
    mf_batch batch;
    int64_t *order; /* of this epoch's examples */
    mf_display display;
    tally steps, epoch_ends; /* the end of an epoch is its scoring and saving */
    double epoch_began, last_saved, last_tallied;
    int64_t first_step, first_replay; /* the counts when this epoch began, or was resumed */
} loop;

int64_t mf_steps_per_epoch(const mf_training *training)
{
    return (training->examples.count - 1) / training->batch_size + 1;
}

bool mf_stops_early(const mf_training *training)
{
    const int64_t epochs_done = training->position.step / mf_steps_per_epoch(training);
    return training->patience > 0 && training->position.best_epoch > 0 && epochs_done < training->epochs &&
           epochs_done - training->position.improved_epoch >= training->patience;
}

/* Gives it the time since anything was last tallied. */
static void add_to(tally *times, loop *run)
{
    const double now = mf_now();
    times->count++;
    times->seconds += now - run->last_tallied;
    run->last_tallied = now;
}

static double mean_seconds(tally times)
{
    return times.count ? times.seconds / (double)times.count : 0;
}

static void report_step(loop *run, int64_t epoch)
{
    const mf_training *training = run->training;
    const int64_t step = training->position.step, done = step - (epoch - 1) * run->epoch_steps;
    const double examples =
        fmin((double)done * (double)training->batch_size, (double)training->examples.count);
    add_to(&run->steps, run);
    const mf_progress progress = {
        epoch,
        training->epochs,
        done,
        run->epoch_steps,
        .loss = training->position.loss_sum / examples,
        .seconds_left = (double)(training->epochs * run->epoch_steps - step) * mean_seconds(run->steps) +
                        (double)(training->epochs - epoch + 1) * mean_seconds(run->epoch_ends),
        .may_end_early = training->patience > 0};
    mf_show_step(&run->display, &progress);
    if (training->on_step)
        training->on_step(training, &progress);
}

static void begin_epoch(loop *run, int64_t number)
{
    const mf_selection examples = run->training->examples;
    for (int64_t at = 0; at < examples.count; at++)
        run->order[at] = mf_example_number(examples, at);
    mf_shuffle(run->order, examples.count, mf_random_key(run->training->seed, number, SHUFFLE_SALT));
    run->epoch_began = run->last_saved = mf_now();
    run->first_step = run->training->position.step;
    run->first_replay = run->runner.replays;
}

static double replayed_share(const loop *run)
{
    const int64_t steps = run->training->position.step - run->first_step;
    return run->training->program->device ? (double)(run->runner.replays - run->first_replay) / (double)steps
                                          : NAN;
}

/* Of epochs that tie, the last is kept, since it has trained longest. One with no score stands in for the
 * best only until another has one. */
static bool rank_epoch(mf_position *position, const mf_epoch *epoch)
{
    const bool improves =
        position->best_epoch == 0 || isnan(position->best_score) || epoch->score > position->best_score;
    if (!improves && epoch->score != position->best_score)
        return false;
    position->improved_epoch = improves ? epoch->number : position->improved_epoch;
    position->best_epoch = epoch->number;
    position->best_score = epoch->score;
    return true;
}

static bool end_epoch(loop *run, int64_t number, mf_error *error)
{
    mf_training *training = run->training;
    mf_position *position = &training->position;
    mf_epoch epoch = {number, position->loss_sum / (double)training->examples.count, .score = NAN,
                      .replayed = replayed_share(run)};
    if (training->score && !training->score(training, &epoch.score, error))
        return false;
    epoch.dev_loss = training->dev_loss ? training->dev_loss(training) : NAN;
    epoch.seconds = mf_now() - run->epoch_began;
    epoch.is_best = rank_epoch(position, &epoch);
    position->loss_sum = 0;
    mf_show_epoch(&run->display, &epoch, training->epochs);
    return (!training->report || training->report(training, &epoch, error)) &&
           (!training->save || training->save(training, &epoch, error));
}

/* The examples of the step that follows `steps_done` others, in this epoch. */
static mf_selection examples_after(const loop *run, int64_t steps_done)
{
    const mf_training *training = run->training;
    const mf_selection shuffled = {training->examples.dataset, run->order, .count = training->examples.count};
    return mf_select_examples(shuffled, steps_done % run->epoch_steps * training->batch_size,
                              training->batch_size);
}

static const mf_batch *choose_step(loop *run, int64_t steps_done, mf_error *error)
{
    run->runner.step.number = steps_done + 1;
    return mf_batch_of(examples_after(run, steps_done), &run->batch, error);
}

/* Reports the step after the position. Later ones may have been gathered since, but have changed nothing. */
static bool fail_step(loop *run, int64_t epoch, mf_error *error)
{
    const mf_training *training = run->training;
    mf_fail_in(error, "epoch %" PRId64 ", step %" PRId64, epoch, training->position.step + 1);
    if (!run->runner.step.faults || !training->failure_path)
        return false;
    mf_error unsaved;
    const mf_batch *batch = choose_step(run, training->position.step, &unsaved);
    if (!batch ||
        !mf_save_step(training->weights, batch, &run->runner.step, training->failure_path, &unsaved))
        return mf_fail(error, "%s, and the batch could not be saved: %s", error->message, unsaved.message);
    mf_fail(error, "%s; the batch and weights are saved in %s", error->message, training->failure_path);
    if (training->explain_fault)
        training->explain_fault(training, batch, &run->runner.step, error);
    return false;
}

/* Queues steps up to number `last`, as far as there is room. One that is refused is tried again at each call,
 * and fails the run only when those before it have ended. */
static bool fill_queue(loop *run, int64_t last, mf_error *error)
{
    mf_runner *runner = &run->runner;
    for (int64_t next = run->training->position.step + runner->queued; next < last && mf_can_queue(runner);
         next++) {
        const mf_batch *batch = choose_step(run, next, error);
        if (!batch || !mf_queue_step(runner, batch, error))
            return runner->queued > 0;
    }
    return true;
}

static bool is_stopping(const mf_training *training)
{
    return training->stop && *training->stop;
}

/* A break is a pause between steps, to save or to stop. This stays true until the break has been taken. */
static bool wants_break(const loop *run)
{
    const mf_training *training = run->training;
    return is_stopping(training) ||
           (training->save_seconds > 0 && mf_now() - run->last_saved >= training->save_seconds);
}

static bool take_break(loop *run, mf_error *error)
{
    const mf_training *training = run->training;
    const bool saved = !training->save_position || training->save_position(training, error);
    run->last_saved = mf_now();
    return saved;
}

/* Moves the position on by a step. A device may work ahead of it, unless a callback is about to look. */
static bool take_step(loop *run, int64_t epoch, mf_error *error)
{
    mf_position *position = &run->training->position;
    const int64_t last =
        run->training->should_pause || wants_break(run) ? position->step + 1 : epoch * run->epoch_steps;
    if (!fill_queue(run, last, error) || !mf_await_step(&run->runner, error))
        return fail_step(run, epoch, error);
    position->loss_sum += mf_last_loss(&run->runner) * (double)examples_after(run, position->step).count;
    position->step++;
    report_step(run, epoch);
    return true;
}

static bool run_epochs(loop *run, mf_error *error)
{
    mf_training *training = run->training;
    for (int64_t epoch = training->position.step / run->epoch_steps + 1;
         epoch <= training->epochs && !mf_stops_early(training); epoch++) {
        begin_epoch(run, epoch);
        while (training->position.step < epoch * run->epoch_steps) {
            if (training->should_pause && training->should_pause(training))
                return true;
            if (run->runner.queued == 0 && wants_break(run)) {
                const bool stops = is_stopping(training), saved = take_break(run, error);
                if (stops || !saved)
                    return saved;
            }
            if (!take_step(run, epoch, error))
                return false;
        }
        if (!end_epoch(run, epoch, error))
            return false;
        add_to(&run->epoch_ends, run);
    }
    return true;
}

bool mf_train(mf_training *training, mf_error *error)
{
    if (training->examples.count < 1)
        return mf_fail(error, "there are no examples to train on");
    if (training->batch_size < 1 || training->epochs < 0 || training->epochs > INT32_MAX)
        return mf_fail(error, "the batch size must be at least 1, and the epochs from 0 to %d", INT32_MAX);
    loop run = {.training = training,
                .epoch_steps = mf_steps_per_epoch(training),
                .order = mf_allocate_aligned(training->examples.count, sizeof(int64_t), error)};
    bool ok = run.order && mf_init_weights(training->weights, training->program, training->seed, error) &&
              mf_open_runner(&run.runner, training->program, training->weights, training->threads, error) &&
              mf_hold_batch(&run.runner, &training->examples.dataset->all, error);
    run.runner.step.seed = training->seed;
    run.runner.step.total_steps = training->epochs * run.epoch_steps;
    run.display = mf_start_display(training->progress);
    run.last_tallied = mf_now();
    ok = ok && run_epochs(&run, error) && mf_fetch_tensors(training->weights, error);
    mf_erase_bar(&run.display);
    mf_close_runner(&run.runner);
    mf_free_batch(&run.batch);
    free(run.order);
    return ok;
}
