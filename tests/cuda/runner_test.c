/* The runtime on the GPU: gathering, replay, queued faults, and where the weights are. The CPU is the oracle.
 */
#include <math.h>
#include <string.h>

#include "graphs/settings.h"
#include "moonfuse/random.h"
#include "moonfuse/train.h"
#include "script/scripts.h"

/* An example is a bag of sentences. */
static const char graph[] = OPENING
    "local sentences = mf.count('sentences', 200)\n"
    "local length = mf.ragged('length', sentences)\n"
    "local words = nn.embedding('word', 20, 32)(mf.indices('words', { sentences, length }))\n"
    "local features = nn.dropout(nn.linear('hidden', 32)(words):tanh(), 0.1):sum(length)\n"
    "local bags = features:scatter_add(0, mf.indices('bag', { sentences }, { into = batch }), batch)\n"
    "local y = nn.linear('out', 1)(bags * mf.input('gain', { 32 })):sum(-1)\n"
    "local miss = y - mf.input('target', { batch })\n"
    "return mf.model { outputs = { y = y }, loss = (miss * miss):mean(), optimizer = mf.adam { rate = 0.01 } "
    "}";

enum { SENTENCES = MF_COUNT(1), LENGTH = MF_COUNT(2) };
enum { TRAIN, EVALUATE };
enum { EXAMPLES = 130, BATCH = 17, EPOCH_STEPS = 8, EPOCHS = 10 };

static mf_error error;
static mf_script script;
static const mf_program *programs[2][2]; /* by device */
static mf_dataset dataset;
static mf_tensors weights, expected;
static mf_training training;
static mf_epoch epochs[EPOCHS + 1];
static int64_t pause_at;

static int compile(void **state)
{
    (void)state;
    assert_succeeds(load_text(&script, graph, NULL, &error), error);
    mf_settings settings = test_settings(true);
    settings.blas = MF_BLAS_ALWAYS; /* cuBLAS is what reads the spare rows */
    for (int device = MF_CPU; device <= MF_CUDA; device++) {
        settings.device = (mf_device)device;
        assert_succeeds(mf_compile(script.graph, (mf_purpose[]){MF_TRAIN, MF_EVALUATE}, 2, &settings,
                                   programs[device], &error),
                        error);
    }
    return 0;
}

static int close_script(void **state)
{
    (void)state;
    mf_close_script(&script);
    return 0;
}

static void add_bag(int sentences, const int32_t *lengths)
{
    const mf_program *program = programs[MF_CPU][TRAIN];
    const uint64_t key = (uint64_t)dataset.example_count;
    mf_batch bag = {.counts = program->counts, .sizes.rows = {1, sentences}};
    assert_succeeds(mf_add_lengths(&bag, LENGTH, lengths, &error), error);
    for (int at = 0; at < program->buffer_count; at++)
        if (program->buffers[at].role == MF_INPUT)
            assert_succeeds(mf_add_column(&bag, &program->buffers[at], &error), error);
    const mf_tensor *words = mf_find_tensor(&bag.columns, "words"),
                    *gain = mf_find_tensor(&bag.columns, "gain");
    for (int at = 0; at < words->count; at++)
        ((int32_t *)words->data)[at] = (int32_t)(mf_mix64(100 * key + (uint64_t)at) % 20);
    for (int at = 0; at < gain->count; at++)
        ((float *)gain->data)[at] = (float)at / 100;
    *(float *)mf_find_tensor(&bag.columns, "target")->data = (float)(key % 5);
    assert_succeeds(mf_add_example(&dataset, &bag, &error), error);
    mf_free_batch(&bag);
}

static bool record(const mf_training *run, const mf_epoch *epoch, mf_error *failure)
{
    (void)run, (void)failure;
    epochs[epoch->number] = *epoch;
    return true;
}

static bool reached_pause(const mf_training *run)
{
    return run->position.step == pause_at;
}

static void start(mf_device device, mf_tensors *trained)
{
    mf_free_tensors(trained);
    training = (mf_training){programs[device][TRAIN], trained,   mf_all_examples(&dataset), .epochs = EPOCHS,
                             .batch_size = BATCH,     .seed = 7, .report = record};
}

/* To the end, if `last_step` is -1. */
static void train(mf_device device, mf_tensors *trained, int64_t last_step)
{
    start(device, trained);
    pause_at = last_step;
    training.should_pause = last_step < 0 ? NULL : reached_pause;
    assert_succeeds(mf_train(&training, &error), error);
}

static int open_all(void **state)
{
    (void)state;
    for (int number = 0; number < EXAMPLES; number++)
        add_bag(1 + number % 3, (int32_t[]){number % 7, 2, number % 4});
    return 0;
}

static int close_all(void **state)
{
    (void)state;
    mf_free_tensors(&weights);
    mf_free_tensors(&expected);
    mf_free_dataset(&dataset);
    return 0;
}

/* It reads `data` itself, so the tensors must be on the host. */
static void assert_close(const mf_tensors *got, const mf_tensors *wanted, double tolerance)
{
    assert_true(wanted->count > 0);
    for (int index = 0; index < wanted->count; index++) {
        const mf_tensor *b = wanted->items[index], *a = mf_find_tensor(got, b->name);
        assert_true(a && a->data && a->count == b->count);
        for (int64_t at = 0; at < b->count; at++)
            if (!(fabs(mf_element(a, at) - mf_element(b, at)) <= tolerance * (1 + fabs(mf_element(b, at)))))
                fail_msg("%s[%d] is %.9g, not %.9g", b->name, (int)at, mf_element(a, at), mf_element(b, at));
    }
}

static void training_from_a_dataset_on_the_gpu_matches_the_cpu(void **state)
{
    (void)state;
    train(MF_CPU, &expected, -1);
    const mf_epoch on_cpu = epochs[EPOCHS];
    train(MF_CUDA, &weights, -1);
    assert_close(&weights, &expected, 1e-3);
    assert_float_equal(epochs[EPOCHS].loss, on_cpu.loss, 1e-3);
    assert_true(isnan(on_cpu.replayed));
    assert_true(epochs[EPOCHS].replayed > 0); /* so replays were compared too */
}

/* A combination is launched at first sight, captured at the second, and replayed from then on. */
static void an_epoch_reports_the_share_that_it_replayed(void **state)
{
    (void)state;
    mf_free_dataset(&dataset);
    for (int number = 0; number < EXAMPLES; number++) /* totals from 289 to 306, which share a bucket */
        add_bag(1, (int32_t[]){17 + number % 2});
    start(MF_CUDA, &weights);
    training.examples.count = BATCH * 7;
    assert_succeeds(mf_train(&training, &error), error);
    assert_true(epochs[1].replayed == 5 / 7.0);
    assert_true(epochs[2].replayed == 1);
}

static void a_fault_stops_the_steps_that_are_queued_behind_it(void **state)
{
    (void)state;
    float *target = mf_find_tensor(&dataset.all.columns, "target")->data;
    target[9] = NAN;
    start(MF_CUDA, &weights);
    training.failure_path = scratch_path("failed");
    assert_false(mf_train(&training, &error));
    assert_contains(error.message, "the loss is not finite");
    const mf_position reached = training.position;
    assert_in_range(reached.step, 1, EPOCH_STEPS - 3); /* so that steps came before it and after it */

    mf_tensors file = {0};
    mf_step step = {0};
    assert_succeeds(
        mf_read_tensors(&file, training.failure_path, &error) && mf_recall_step(&file, &step, &error), error);
    assert_int_equal(step.number, reached.step + 1);
    int poisoned = 0;
    for (int at = 0; at < BATCH; at++)
        poisoned += isnan(mf_element(mf_find_tensor(&file, "target"), at)) != 0;
    assert_int_equal(poisoned, 1);

    train(MF_CUDA, &expected, reached.step);
    assert_true(training.position.loss_sum == reached.loss_sum);
    assert_close(&weights, &expected, 0);
    assert_close(&file, &expected, 0);
    mf_free_tensors(&file);
}

static void resume(mf_device before, mf_device after)
{
    const char *path = scratch_path("paused");
    train(before, &weights, EPOCH_STEPS + 3);
    assert_succeeds(mf_save_checkpoint(&training, path, &error), error);
    start(after, &weights);
    assert_succeeds(mf_load_checkpoint(&training, path, &error) && mf_train(&training, &error), error);
}

static void a_run_resumes_with_the_same_bits_or_on_the_other_target(void **state)
{
    (void)state;
    train(MF_CUDA, &expected, -1);
    resume(MF_CUDA, MF_CUDA);
    assert_close(&weights, &expected, 0);
    resume(MF_CUDA, MF_CPU);
    assert_close(&weights, &expected, 1e-3);
    resume(MF_CPU, MF_CUDA);
    assert_close(&weights, &expected, 1e-3);
}

static mf_runner runners[2][2];
static mf_batch batch;

static int open_runners(void **state)
{
    open_all(state);
    assert_succeeds(mf_init_weights(&weights, programs[MF_CPU][TRAIN], 1, &error), error);
    for (int at = 0; at < 4; at++)
        assert_succeeds(
            mf_open_runner(&runners[at / 2][at % 2], programs[at / 2][at % 2], &weights, 1, &error), error);
    return 0;
}

static int close_runners(void **state)
{
    for (int at = 0; at < 4; at++)
        mf_close_runner(&runners[at / 2][at % 2]);
    mf_free_batch(&batch);
    return close_all(state);
}

static bool run_on(mf_runner *runner, int64_t first, int64_t count)
{
    return mf_gather_examples(&batch, mf_select_examples(mf_all_examples(&dataset), first, count), &error) &&
           mf_run_step(runner, &batch, &error);
}

/* Gives the loss. */
static double evaluate_on_both(int64_t first, int64_t count)
{
    mf_runner *gpu = &runners[MF_CUDA][EVALUATE], *cpu = &runners[MF_CPU][EVALUATE];
    assert_succeeds(run_on(gpu, first, count) && run_on(cpu, first, count), error);
    assert_close(&gpu->outputs.columns, &cpu->outputs.columns, 1e-4);
    return mf_last_loss(gpu);
}

static void every_runner_sees_each_change_to_the_weights(void **state)
{
    (void)state;
    const mf_tensor *bias = mf_find_tensor(&weights, "out.bias");
    const double at_first = evaluate_on_both(0, BATCH);
    assert_succeeds(run_on(&runners[MF_CUDA][TRAIN], 0, BATCH), error);
    assert_ptr_equal(bias->data, NULL);
    const double after_gpu = evaluate_on_both(0, BATCH);
    assert_succeeds(run_on(&runners[MF_CPU][TRAIN], 0, BATCH), error);
    assert_true(after_gpu < at_first && evaluate_on_both(0, BATCH) < after_gpu);

    assert_succeeds(run_on(&runners[MF_CUDA][TRAIN], 0, BATCH) && mf_fetch_tensor(bias, &error), error);
    *(float *)bias->data = 100;
    assert_true(evaluate_on_both(0, BATCH) > 9000);
    assert_succeeds(run_on(&runners[MF_CUDA][TRAIN], 0, BATCH), error);
    assert_true(mf_element(bias, 0) < 100 && mf_element(bias, 0) > 99);
}

static void a_runner_goes_on_after_a_fault(void **state)
{
    (void)state;
    ((float *)mf_find_tensor(&dataset.all.columns, "target")->data)[0] = INFINITY;
    const double before = evaluate_on_both(1, BATCH);
    assert_false(run_on(&runners[MF_CUDA][TRAIN], 0, BATCH));
    assert_int_equal(runners[MF_CUDA][TRAIN].step.faults, MF_NOT_FINITE);
    assert_true(evaluate_on_both(1, BATCH) == before);
    assert_succeeds(run_on(&runners[MF_CUDA][TRAIN], 1, BATCH), error);
    assert_true(evaluate_on_both(1, BATCH) < before);
}

static void replays_stay_right_as_the_arena_grows(void **state)
{
    (void)state;
    add_bag(2, (int32_t[]){5000, 0}); /* more than one piece */
    for (int count = 1; count < EXAMPLES; count *= 3)
        for (int again = 0; again < 3; again++) {
            evaluate_on_both(0, 1); /* which has no words */
            evaluate_on_both(again, count);
        }
    evaluate_on_both(EXAMPLES - 1, 2);
    assert_true(runners[MF_CUDA][EVALUATE].replays >= 8);
}

static void a_batch_too_large_for_the_gpu_is_refused_and_the_next_one_runs(void **state)
{
    (void)state;
    const mf_program *real = programs[MF_CUDA][EVALUATE];
    mf_buffer buffers[64];
    assert_in_range(real->buffer_count, 1, 63);
    memcpy(buffers, real->buffers, (size_t)real->buffer_count * sizeof *buffers);
    mf_program greedy = *real;
    buffers[greedy.buffer_count++] = (mf_buffer){
        "huge", MF_TEMPORARY, .shape = {4, {SENTENCES, LENGTH, LENGTH, LENGTH}}, .slot = greedy.slot_count++};
    greedy.buffers = buffers;
    mf_runner *runner = &runners[MF_CUDA][EVALUATE];
    mf_close_runner(runner);
    assert_succeeds(mf_open_runner(runner, &greedy, &weights, 1, &error), error);
    add_bag(1, (int32_t[]){100000});
    const double before = evaluate_on_both(0, BATCH);
    assert_false(run_on(runner, EXAMPLES, 1));
    assert_contains(error.message, "the GPU is out of memory");
    assert_contains(error.message, "use a smaller batch");
    assert_true(evaluate_on_both(0, BATCH) == before);
    mf_close_runner(runner);
}

#define TRAINING_TEST(name) cmocka_unit_test_setup_teardown(name, open_all, close_all)
#define RUNNER_TEST(name) cmocka_unit_test_setup_teardown(name, open_runners, close_runners)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRAINING_TEST(training_from_a_dataset_on_the_gpu_matches_the_cpu),
        TRAINING_TEST(an_epoch_reports_the_share_that_it_replayed),
        TRAINING_TEST(a_fault_stops_the_steps_that_are_queued_behind_it),
        TRAINING_TEST(a_run_resumes_with_the_same_bits_or_on_the_other_target),
        RUNNER_TEST(every_runner_sees_each_change_to_the_weights),
        RUNNER_TEST(a_runner_goes_on_after_a_fault),
        RUNNER_TEST(replays_stay_right_as_the_arena_grows),
        RUNNER_TEST(a_batch_too_large_for_the_gpu_is_refused_and_the_next_one_runs),
    };
    return cmocka_run_group_tests(tests, compile, close_script);
}
