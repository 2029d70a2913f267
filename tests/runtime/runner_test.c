/* Binding, starting values, the arena, and running over a dataset. */
#include <math.h>

#include "moonfuse/bench.h"
#include "runtime/toy.h"
#include "support/test.h"

static mf_error error;
static mf_tensors weights;
static mf_dataset dataset;
static mf_runner runner;
static mf_batch batch;

static int open_all(void **state)
{
    (void)state;
    make_toy_dataset(&dataset, 1000);
    add_values(&weights, "table", MF_FLOAT, SHAPE(TOY_WORDS), VALUES(0, 10, 20, 30, 40));
    return !mf_open_runner(&runner, &toy_evaluate, &weights, 1, &error);
}

static int close_all(void **state)
{
    (void)state;
    mf_close_runner(&runner);
    mf_free_batch(&batch);
    mf_free_dataset(&dataset);
    mf_free_tensors(&weights);
    return 0;
}

static bool run_on(int64_t first, int64_t count)
{
    return mf_gather_examples(&batch, mf_select_examples(mf_all_examples(&dataset), first, count), &error) &&
           mf_run_step(&runner, &batch, &error);
}

static void one_runner_serves_batches_of_any_size(void **state)
{
    (void)state;
    assert_succeeds(run_on(0, 1), error);
    assert_values(&runner.outputs.columns, "score", 0);
    assert_succeeds(run_on(0, 1000), error);
    const void *first_slot = mf_find_tensor(&runner.outputs.columns, "value")->data;
    assert_succeeds(run_on(2, 4), error);
    assert_values(&runner.outputs.columns, "value", 20, 30, 30, 40, 0, 0);
    assert_values(&runner.outputs.columns, "score", 50, 70, 0, 0);
    assert_true(mf_last_loss(&runner) == (45 * 45 + 63 * 63) / 4.0);
    assert_ptr_equal(mf_find_tensor(&runner.outputs.columns, "value")->data, first_slot);
    for (int at = 0; at < toy_evaluate.buffer_count; at++)
        assert_int_equal((uintptr_t)runner.step.buffers[at] % MF_ALIGNMENT, 0);
}

/* Trap I1. */
static void a_bad_index_names_the_input_the_example_and_the_value(void **state)
{
    (void)state;
    int32_t *words = mf_find_tensor(&dataset.all.columns, "words")->data;
    words[7] = 5; /* after 0 + 1 + 2 + 3 + 0 + 1 others */
    assert_refused(run_on(4, 4), error,
                   "input \"words\", example 6: index 5 is outside [0, 5), where toy.lua:3");
    words[7] = -1;
    assert_refused(run_on(6, 1), error, "input \"words\", example 6: index -1 is outside");
    assert_succeeds(run_on(7, 100), error);
}

static void a_dataset_file_is_checked_when_it_is_read(void **state)
{
    (void)state;
    const char *path = scratch_path("data.safetensors");
    const mf_program *program = &toy_evaluate;
    mf_tensors file = {0};
    assert_succeeds(mf_pad_inputs(&file, &dataset.all, &error) && mf_write_tensors(&file, path, &error),
                    error);
    mf_free_dataset(&dataset);
    assert_succeeds(mf_read_dataset(&dataset, path, &program, 1, &error) && run_on(2, 2), error);
    assert_int_equal(dataset.example_count, 1000);
    assert_values(&runner.outputs.columns, "score", 50, 70);

    ((int32_t *)mf_find_tensor(&file, "words")->data)[999 * 3 + 2] = 77;
    assert_succeeds(mf_write_tensors(&file, path, &error), error);
    mf_free_dataset(&dataset);
    assert_refused(mf_read_dataset(&dataset, path, &program, 1, &error), error,
                   "data.safetensors: input \"words\", example 999: index 77");
    mf_free_tensors(&file);
}

static void mismatched_weights_name_the_tensor(void **state)
{
    (void)state;
    mf_close_runner(&runner);
    assert_refused(mf_open_runner(&runner, &toy_train, &weights, 1, &error), error,
                   "\"table.velocity\" is missing");
    mf_close_runner(&runner);
    weights.items[0]->shape = SHAPE(TOY_WORDS, 1);
    assert_refused(mf_open_runner(&runner, &toy_evaluate, &weights, 1, &error), error,
                   "parameter \"table\" is f32[5, 1], but the graph has f32[5]");
}

static void a_batch_too_large_for_memory_is_refused_before_the_step(void **state)
{
    (void)state;
    const mf_buffer cube = {"cube", MF_TEMPORARY, MF_FLOAT,
                            .shape = SHAPE(TOY_BATCH, TOY_LENGTH, TOY_LENGTH, TOY_LENGTH)};
    const mf_program program = {MF_PROGRAM_VERSION, "cube", toy_train.counts, &cube, 1, .slot_count = 1};
    mf_close_runner(&runner);
    assert_succeeds(mf_open_runner(&runner, &program, &weights, 1, &error), error);
    const int32_t lengths[] = {100000, INT32_MAX}; /* the second overflows 64 bits */
    for (int at = 0; at < 2; at++) {
        const mf_batch huge = {.counts = program.counts, .sizes = {{1}, {NULL, &lengths[at]}}};
        assert_refused(mf_run_step(&runner, &huge, &error), error, "the batch is too large: needs");
    }
}

static void a_batch_too_large_names_its_largest_example(void **state)
{
    (void)state;
    const mf_buffer wide = {"wide", MF_TEMPORARY, MF_FLOAT, .shape = SHAPE(TOY_BATCH, TOY_LENGTH, 1LL << 40)};
    const mf_program program = {MF_PROGRAM_VERSION, "wide", toy_train.counts, &wide, 1, .slot_count = 1};
    mf_close_runner(&runner);
    assert_succeeds(mf_open_runner(&runner, &program, &weights, 1, &error), error);
    assert_refused(run_on(5, 4), error, "example 7 is the largest in a batch of 4 that is too large: needs");
    mf_name_example(&dataset, 7, "Seventh");
    assert_refused(run_on(7, 1), error, "Seventh is too large: needs");
}

static void outputs_of_many_batches_are_joined(void **state)
{
    (void)state;
    const mf_selection some = {&dataset, (int64_t[]){3, 0, 2}, .count = 3};
    assert_succeeds(mf_run_examples(&runner, some, 2, &batch, &error), error);
    assert_values(&batch.columns, "score", 70, 0, 50);
    assert_values(&batch.columns, "value", 30, 40, 0, 20, 30);
    assert_values(&batch.columns, "length", 3, 0, 2);
    assert_values(&batch.columns, "loss", (45 * 45 + 63 * 63) / 3.0);
    assert_int_equal(batch.sizes.lengths[1][2], 2);
}

static void count_rows(mf_step *step)
{
    *(int32_t *)step->buffers[0] = 10 * (int32_t)step->sizes.rows[0];
}

static void an_integer_output_with_no_count_is_a_mean_too(void **state)
{
    (void)state;
    const mf_buffer output = {"rows", MF_OUTPUT, MF_INT, .slot = 0};
    const mf_program program = {MF_PROGRAM_VERSION, "rows",           toy_train.counts, &output, 1,
                                .slot_count = 1,    .run = count_rows};
    mf_close_runner(&runner);
    assert_succeeds(mf_open_runner(&runner, &program, &weights, 1, &error), error);
    assert_succeeds(
        mf_run_examples(&runner, mf_select_examples(mf_all_examples(&dataset), 0, 3), 2, &batch, &error),
        error);
    assert_values(&batch.columns, "rows", 50.0f / 3); /* of 20, 20 and 10 */
}

static void assert_spread(const mf_tensor *tensor, double mean, double deviation)
{
    double sum = 0, squares = 0;
    for (int64_t at = 0; at < tensor->count; at++) {
        sum += mf_element(tensor, at);
        squares += pow(mf_element(tensor, at) - mean, 2);
    }
    assert_true(fabs(sum / (double)tensor->count - mean) < 0.03 * deviation);
    assert_true(fabs(sqrt(squares / (double)tensor->count) - deviation) < 0.03 * deviation);
}

static void starting_values_depend_on_name_and_seed_alone(void **state)
{
    (void)state;
    const mf_buffer buffers[] = {
        {"uniform", MF_PARAMETER, MF_FLOAT, SHAPE(10000), .init = {MF_UNIFORM, 1, 3, 0, NULL}},
        {"normal", MF_PARAMETER, MF_FLOAT, SHAPE(10000), .init = {MF_NORMAL, -1, 2, 0, NULL}},
        {"twin", MF_PARAMETER, MF_FLOAT, SHAPE(10000), .init = {MF_NORMAL, -1, 2, 0, NULL}},
    };
    const mf_program all = {.buffers = buffers, .buffer_count = 3},
                     last = {.buffers = buffers + 2, .buffer_count = 1};
    mf_tensors first = {0}, alone = {0}, other = {0};
    assert_succeeds(mf_init_weights(&first, &all, 1, &error) && mf_init_weights(&alone, &last, 1, &error) &&
                        mf_init_weights(&other, &last, 2, &error) && mf_init_weights(&alone, &all, 2, &error),
                    error);
    assert_spread(mf_find_tensor(&first, "uniform"), 1, sqrt(3));
    assert_spread(mf_find_tensor(&first, "normal"), -1, 2);
    const mf_tensor *twin = mf_find_tensor(&first, "twin");
    assert_memory_equal(twin->data, mf_find_tensor(&alone, "twin")->data, 10000 * sizeof(float));
    assert_true(mf_element(twin, 0) != mf_element(mf_find_tensor(&first, "normal"), 0));
    assert_true(mf_element(twin, 0) != mf_element(mf_find_tensor(&other, "twin"), 0));
    mf_free_tensors(&first);
    mf_free_tensors(&alone);
    mf_free_tensors(&other);
}

static bool time_briefly(const void *context, mf_timing *timing, mf_error *failure)
{
    return mf_time_steps(&runner, context, mf_now(), 0, timing, failure);
}

static void a_timing_or_its_error_comes_back_from_the_child(void **state)
{
    (void)state;
    mf_timing timing;
    assert_refused(mf_time_apart(time_briefly, &batch, &timing, &error), error, "the batch is empty");
    assert_succeeds(run_on(2, 4) && mf_time_apart(time_briefly, &batch, &timing, &error), error);
    assert_true(timing.loss == mf_last_loss(&runner));
    assert_int_equal(timing.steps, 4);
    assert_true(timing.peak_mb > 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_all, close_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_runner_serves_batches_of_any_size),
        TEST(an_integer_output_with_no_count_is_a_mean_too),
        TEST(a_bad_index_names_the_input_the_example_and_the_value),
        TEST(a_dataset_file_is_checked_when_it_is_read),
        TEST(mismatched_weights_name_the_tensor),
        TEST(a_batch_too_large_for_memory_is_refused_before_the_step),
        TEST(a_batch_too_large_names_its_largest_example),
        TEST(outputs_of_many_batches_are_joined),
        TEST(starting_values_depend_on_name_and_seed_alone),
        TEST(a_timing_or_its_error_comes_back_from_the_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
