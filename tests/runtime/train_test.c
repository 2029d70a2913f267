/* The training loop and its checkpoints. */
#include <float.h>
#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "moonfuse/files.h"
#include "moonfuse/train.h"
#include "runtime/toy.h"
#include "support/test.h"

enum { EXAMPLES = 23, BATCH = 4, EPOCH_STEPS = 6, MAX_EPOCHS = 50 };

static mf_error error;
static mf_dataset dataset;
static mf_tensors weights;
static mf_training training;
static mf_epoch epochs[MAX_EPOCHS + 1];
static size_t heap_bytes[MAX_EPOCHS + 1];
static int64_t pause_at;

static bool record(const mf_training *run, const mf_epoch *epoch, mf_error *failure)
{
    (void)run, (void)failure;
    const struct mallinfo2 heap = mallinfo2();
    epochs[epoch->number] = *epoch;
    heap_bytes[epoch->number] = heap.arena + heap.hblkhd;
    return true;
}

static bool score_by_loss(const mf_training *run, double *score, mf_error *failure)
{
    mf_runner runner;
    mf_batch outputs = {0};
    const bool ok = mf_open_runner(&runner, &toy_evaluate, run->weights, 1, failure) &&
                    mf_run_examples(&runner, run->examples, BATCH, &outputs, failure);
    *score = ok ? -mf_element(mf_find_tensor(&outputs.columns, "loss"), 0) : NAN;
    mf_free_batch(&outputs);
    mf_close_runner(&runner);
    return ok;
}

static bool reached_pause(const mf_training *run)
{
    return run->position.step == pause_at;
}

static void start_afresh(void)
{
    mf_free_tensors(&weights);
    pause_at = -1;
    training = (mf_training){&toy_train,
                             &weights,
                             mf_all_examples(&dataset),
                             .epochs = 3,
                             .batch_size = BATCH,
                             .seed = 7,
                             .score = score_by_loss,
                             .report = record,
                             .should_pause = reached_pause};
}

static int open_all(void **state)
{
    (void)state;
    make_toy_dataset(&dataset, EXAMPLES);
    start_afresh();
    return 0;
}

static int close_all(void **state)
{
    (void)state;
    mf_free_tensors(&weights);
    mf_free_dataset(&dataset);
    return 0;
}

static bool same_bytes(const char *first, const char *second)
{
    size_t sizes[2] = {0};
    char *a = mf_read_file(scratch_path(first), &sizes[0], &error),
         *b = mf_read_file(scratch_path(second), &sizes[1], &error);
    const bool same = a && b && sizes[0] == sizes[1] && memcmp(a, b, sizes[0]) == 0;
    free(a);
    free(b);
    return same;
}

static void train_and_save(const char *name)
{
    assert_succeeds(mf_train(&training, &error) && mf_save_checkpoint(&training, scratch_path(name), &error),
                    error);
}

static void training_lowers_the_loss(void **state)
{
    (void)state;
    training.epochs = 30;
    assert_succeeds(mf_train(&training, &error), error);
    assert_int_equal(training.position.step, 30 * EPOCH_STEPS);
    if (epochs[30].score < epochs[1].score / 50)
        fail_msg("the loss went from %g to %g", -epochs[1].score, -epochs[30].score);
}

/* Trap B6. */
static void a_run_resumed_at_any_step_ends_with_the_same_bits(void **state)
{
    (void)state;
    train_and_save("unbroken");
    const double last_loss = epochs[3].loss;
    for (int64_t step = 0; step < 3 * EPOCH_STEPS; step++) {
        start_afresh();
        pause_at = step;
        train_and_save("paused");
        assert_int_equal(training.position.step, step);
        start_afresh();
        assert_succeeds(mf_load_checkpoint(&training, scratch_path("paused"), &error), error);
        train_and_save("resumed");
        assert_true(same_bytes("unbroken", "resumed"));
        assert_true(epochs[3].loss == last_loss);
    }
}

static volatile sig_atomic_t stop;

static bool save_and_then_stop(const mf_training *run, mf_error *failure)
{
    stop = run->position.step >= EPOCH_STEPS + 2;
    return mf_save_checkpoint(run, scratch_path("timed"), failure);
}

static void a_run_saves_by_time_and_stops_within_an_epoch(void **state)
{
    (void)state;
    train_and_save("unbroken");
    start_afresh();
    training.should_pause = NULL;
    training.save_position = save_and_then_stop;
    training.save_seconds = DBL_MIN; /* so before every step */
    training.stop = &stop;
    assert_succeeds(mf_train(&training, &error), error);
    start_afresh();
    assert_succeeds(mf_load_checkpoint(&training, scratch_path("timed"), &error), error);
    assert_int_equal(training.position.step, EPOCH_STEPS + 3);
    train_and_save("resumed");
    assert_true(same_bytes("unbroken", "resumed"));
}

static void a_checkpoint_of_another_run_is_refused(void **state)
{
    (void)state;
    const char *path = scratch_path("saved");
    train_and_save("saved");
    training.examples.count--;
    assert_refused(mf_load_checkpoint(&training, path, &error), error, "number of examples was 23");
    training.batch_size = 5;
    assert_refused(mf_load_checkpoint(&training, path, &error), error,
                   "batch size was 4, so it cannot go on with 5");
    training.seed = 8;
    assert_refused(mf_load_checkpoint(&training, path, &error), error, "seed was 7");
    assert_succeeds(mf_save_parameters(&training, path, &error), error);
    assert_refused(mf_load_checkpoint(&training, path, &error), error, "metadata lacks");
}

static void saved_parameters_leave_out_the_optimizer(void **state)
{
    (void)state;
    mf_tensors saved = {0};
    assert_succeeds(mf_set_metadata(&weights, "note", "kept", &error) && mf_train(&training, &error) &&
                        mf_save_parameters(&training, scratch_path("weights"), &error) &&
                        mf_read_tensors(&saved, scratch_path("weights"), &error),
                    error);
    assert_int_equal(saved.count, 1);
    assert_non_null(mf_find_tensor(&saved, "table"));
    assert_string_equal(mf_get_metadata(&saved, "note"), "kept");
    mf_free_tensors(&saved);
}

static float seen[2 * EXAMPLES];
static int seen_count;

static void note_targets(mf_step *step)
{
    if (step->member > 0)
        return;
    memcpy(seen + seen_count, step->buffers[1], (size_t)step->sizes.rows[0] * sizeof(float));
    seen_count += (int)step->sizes.rows[0];
    toy_train.run(step);
}

static void each_epoch_takes_each_selected_example_once_in_a_new_order(void **state)
{
    (void)state;
    enum { FIRST = 2, COUNT = EXAMPLES - FIRST };
    mf_program watched = toy_train;
    watched.run = note_targets;
    for (int at = 0; at < EXAMPLES; at++)
        ((float *)mf_find_tensor(&dataset.all.columns, "target")->data)[at] = (float)at;
    training.program = &watched;
    training.examples = mf_select_examples(training.examples, FIRST, COUNT);
    training.epochs = 2;
    assert_succeeds(mf_train(&training, &error), error);
    assert_int_equal(seen_count, 2 * COUNT);
    int taken[2] = {0}, moved = 0;
    for (int at = 0; at < 2 * COUNT; at++) {
        taken[at / COUNT] |= 1 << (int)seen[at];
        moved += seen[at] != seen[at % COUNT];
    }
    assert_int_equal(taken[0], (1 << EXAMPLES) - (1 << FIRST));
    assert_int_equal(taken[1], taken[0]);
    assert_true(moved > COUNT / 2);
}

static bool score_from_list(const mf_training *run, double *score, mf_error *failure)
{
    const double scores[] = {-3, 5, 5, NAN, 4};
    const int64_t epoch = run->position.step / EPOCH_STEPS;
    if (epoch > 5)
        return mf_fail(failure, "no more scores");
    *score = scores[epoch - 1];
    return true;
}

static void the_last_highest_score_is_the_best_epoch(void **state)
{
    (void)state;
    char log[1000] = "";
    training.progress = fmemopen(log, sizeof log, "w");
    training.score = score_from_list;
    training.epochs = 9;
    assert_refused(mf_train(&training, &error), error, "no more scores");
    fclose(training.progress);
    assert_int_equal(training.position.best_epoch, 3);
    for (int epoch = 1; epoch <= 5; epoch++)
        assert_int_equal(epochs[epoch].is_best, epoch <= 3);
    assert_contains(log, "best\nepoch 4/9  loss ");
    assert_null(strchr(log, '\r'));
}

static bool score_with_a_plateau(const mf_training *run, double *score, mf_error *failure)
{
    (void)failure;
    const double scores[] = {1, 0, 2, 1, 2, 1, 3, 0, 0};
    *score = scores[run->position.step / EPOCH_STEPS - 1];
    return true;
}

static void start_with_patience(int64_t patience)
{
    start_afresh();
    training.score = score_with_a_plateau;
    training.epochs = 9;
    training.patience = patience;
}

static void patience_counts_from_the_last_rise_and_not_from_a_tie(void **state)
{
    (void)state;
    const struct {
        int64_t patience, last, kept;
    } cases[] = {{0, 9, 7}, {1, 2, 1}, {2, 5, 5}, {3, 6, 5}, {4, 9, 7}};
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        start_with_patience(cases[at].patience);
        assert_succeeds(mf_train(&training, &error), error);
        assert_int_equal(training.position.step, cases[at].last * EPOCH_STEPS);
        assert_int_equal(training.position.best_epoch, cases[at].kept);
        assert_int_equal(mf_stops_early(&training), cases[at].last < 9);
    }
}

static void a_resumed_run_stops_early_where_an_unbroken_one_does(void **state)
{
    (void)state;
    start_with_patience(3);
    train_and_save("unbroken");
    for (int64_t step = 0; step <= 6 * EPOCH_STEPS; step += 3) {
        start_with_patience(3);
        pause_at = step;
        train_and_save("paused");
        start_with_patience(3);
        assert_succeeds(mf_load_checkpoint(&training, scratch_path("paused"), &error), error);
        train_and_save("resumed");
        assert_true(same_bytes("unbroken", "resumed"));
    }
}

static mf_progress steps_seen[3 * EPOCH_STEPS + 1];

static void remember_step(const mf_training *run, const mf_progress *progress)
{
    steps_seen[run->position.step] = *progress;
}

static void the_time_left_is_that_of_the_whole_run(void **state)
{
    (void)state;
    training.epochs = 2;
    training.on_step = remember_step;
    assert_succeeds(mf_train(&training, &error), error);
    const mf_progress end_of_first = steps_seen[EPOCH_STEPS], next = steps_seen[EPOCH_STEPS + 1];
    assert_true(end_of_first.epoch == 1 && end_of_first.step == EPOCH_STEPS &&
                end_of_first.loss == epochs[1].loss);
    assert_true(end_of_first.seconds_left > 0);
    assert_true(next.epoch == 2 && next.epochs == 2 && next.step == 1 && next.steps == EPOCH_STEPS);
}

static mf_progress progress_so_far(void)
{
    return (mf_progress){.epoch = 3, .epochs = 10, .step = 3, .steps = 6, .loss = 0.5, .seconds_left = 130};
}

static void the_bar_shows_the_time_left(void **state)
{
    (void)state;
    mf_progress progress = progress_so_far();
    assert_string_equal(mf_describe_progress(&progress, 79).text,
                        "epoch 3/10  ############............  3/6  loss 0.5000  2m10s left");
    progress.seconds_left = 9040;
    progress.may_end_early = true;
    assert_contains(mf_describe_progress(&progress, 79).text, "  <2h30m left");
}

static void the_bar_fits_any_width(void **state)
{
    (void)state;
    const mf_progress progress = progress_so_far();
    for (int width = 0; width < 300; width++) {
        const mf_progress_line line = mf_describe_progress(&progress, width);
        assert_in_range(strlen(line.text), 0, width);
        assert_int_equal(strstr(line.text, "2m10s left") != NULL, width >= 10);
    }
    assert_string_equal(mf_describe_progress(&progress, 34).text, "epoch 3/10  #####.....  2m10s left");
}

/* Trap F6. AddressSanitizer's allocator reports no sizes, and there its leak check does this job. */
static void memory_does_not_grow_with_the_epochs(void **state)
{
    (void)state;
    training.epochs = MAX_EPOCHS;
    mf_free_dataset(&dataset);
    make_toy_dataset(&dataset, 4000);
    training.examples = mf_all_examples(&dataset);
    assert_succeeds(mf_train(&training, &error), error);
    if (heap_bytes[2] == 0)
        skip();
    assert_in_range(heap_bytes[MAX_EPOCHS], 1, heap_bytes[2] + (256 << 10));
}

static void a_loss_that_is_not_finite_saves_a_step_that_repeats_it(void **state)
{
    (void)state;
    pause_at = EPOCH_STEPS;
    assert_succeeds(mf_train(&training, &error), error);
    pause_at = -1;
    ((float *)mf_find_tensor(&dataset.all.columns, "target")->data)[9] = NAN;
    training.failure_path = scratch_path("failed");
    assert_refused(mf_train(&training, &error), error, "the loss is not finite");
    assert_contains(error.message, "epoch 2, step ");
    assert_contains(error.message, training.failure_path);

    mf_tensors file = {0};
    mf_batch batch = {0};
    mf_runner runner = {0};
    assert_succeeds(mf_read_tensors(&file, training.failure_path, &error) &&
                        mf_pack_inputs(&batch, &toy_train, &file, &error) &&
                        mf_open_runner(&runner, &toy_train, &file, 1, &error) &&
                        mf_recall_step(&file, &runner.step, &error),
                    error);
    assert_int_equal(runner.step.seed, 7);
    assert_int_equal(runner.step.number, training.position.step + 1);
    assert_int_equal(runner.step.total_steps, 3 * EPOCH_STEPS);
    assert_refused(mf_run_step(&runner, &batch, &error), error, "the loss is not finite");
    assert_memory_equal(mf_find_tensor(&file, "table")->data, mf_find_tensor(&weights, "table")->data,
                        TOY_WORDS * sizeof(float));
    mf_close_runner(&runner);
    mf_free_batch(&batch);
    mf_free_tensors(&file);
}

static void a_bad_example_stops_the_run_before_its_first_step(void **state)
{
    (void)state;
    const mf_tensor *words = mf_find_tensor(&dataset.all.columns, "words");
    ((int32_t *)words->data)[words->count - 1] = TOY_WORDS;
    assert_refused(mf_train(&training, &error), error, "input \"words\", example 22: index 5");
    assert_int_equal(training.position.step, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_all, close_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(training_lowers_the_loss),
        TEST(a_run_resumed_at_any_step_ends_with_the_same_bits),
        TEST(a_run_saves_by_time_and_stops_within_an_epoch),
        TEST(a_checkpoint_of_another_run_is_refused),
        TEST(saved_parameters_leave_out_the_optimizer),
        TEST(each_epoch_takes_each_selected_example_once_in_a_new_order),
        TEST(the_last_highest_score_is_the_best_epoch),
        TEST(patience_counts_from_the_last_rise_and_not_from_a_tie),
        TEST(a_resumed_run_stops_early_where_an_unbroken_one_does),
        TEST(the_time_left_is_that_of_the_whole_run),
        TEST(the_bar_shows_the_time_left),
        TEST(the_bar_fits_any_width),
        TEST(memory_does_not_grow_with_the_epochs),
        TEST(a_loss_that_is_not_finite_saves_a_step_that_repeats_it),
        TEST(a_bad_example_stops_the_run_before_its_first_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
