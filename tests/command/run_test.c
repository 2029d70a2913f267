/* `run` and `check --in`, on files of tensors. */
#include <math.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/pool.h"
#include "moonfuse/files.h"
#include "runtime/toy.h"
#include "support/test.h"

static const char script[] =
    "local mf, nn = require 'moonfuse', require 'moonfuse.nn'\n"
    "local option = mf.options { offset = 0, dropout = 0.0, rate = 0.125 }\n"
    "local batch = mf.count 'batch'\n"
    "local words = mf.indices('words', { batch, mf.ragged('length', batch) })\n"
    "local table = mf.parameter('table', { 3 }, 1)\n"
    "local value = table:gather(0, option.offset == 0 and words or words + option.offset)\n"
    "local total = nn.dropout(value, option.dropout):sum(1)\n"
    "local score = total + mf.parameter('bias', {}, 0)\n"
    "local gap = score - mf.input('target', { batch })\n"
    "return mf.model { outputs = { value = value, score = score }, loss = gap:square():sum(),\n"
    "                  optimizer = mf.sgd { rate = option.rate } }\n";

static mf_error error;
static mf_pool pool;
static mf_tensors in, out;
static const char *said; /* all that the last command printed */

static int make_inputs(void **state)
{
    (void)state;
    scratch_file("graph.lua", script);
    add_values(&in, "length", MF_INT, SHAPE(2), VALUES(2, 1));
    add_values(&in, "words", MF_INT, SHAPE(2, 3), VALUES(0, 2, -99, 2, 99, 99));
    return 0;
}

static void add_parameters(void)
{
    add_values(&in, "table", MF_FLOAT, SHAPE(3), VALUES(1, 2, 4));
    add_values(&in, "bias", MF_FLOAT, (mf_shape){0}, VALUES(0.5));
}

static void add_targets(void)
{
    add_values(&in, "target", MF_FLOAT, SHAPE(2), VALUES(4.5, 6.5));
}

static int free_all(void **state)
{
    (void)state;
    mf_free_tensors(&in);
    mf_free_tensors(&out);
    mf_free_pool(&pool);
    return 0;
}

/* Runs the command in the scratch folder, with the file "in" written before and "out" read after. */
static int moonfuse(const char *words)
{
    assert_succeeds(mf_write_tensors(&in, scratch_path("in"), &error), error);
    unlink(scratch_path("out"));
    const int status =
        system(mf_format(&pool, "cd %s && \"$MOONFUSE\" %s >said 2>&1", scratch_path(""), words));
    char *text = mf_read_file(scratch_path("said"), NULL, &error);
    said = mf_format(&pool, "%s", text);
    free(text);
    mf_free_tensors(&out);
    if (mf_exists(scratch_path("out")))
        assert_succeeds(mf_read_tensors(&out, scratch_path("out"), &error), error);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void expect(int status, const char *words, const char *part)
{
    if (moonfuse(words) != status)
        fail_msg("moonfuse %s should exit with %d, and said:\n%s", words, status, said);
    assert_contains(said, part);
    if (status != 0)
        assert_int_equal(out.count, 0);
}

#define RUN "run graph.lua --in in --out out "

static void outputs_are_padded_like_the_inputs_and_come_with_gradients(void **state)
{
    (void)state;
    add_parameters();
    add_targets();
    expect(0, RUN "--grad --dump gap", "");
    assert_string_equal(said, "");
    assert_values(&out, "value", 1, 4, 0, 4, 0, 0);
    assert_values(&out, "gap", 1, -2);
    assert_values(&out, "loss", 5);
    assert_values(&out, "grad.table", 2, 0, -2);
    assert_values(&out, "grad.bias", -2);
    expect(2, RUN "--dump nothing", "--dump nothing: no value");
    expect(2, "run graph.lua --in in --out ./in", "in is an input of this command");
}

static void steps_update_before_the_outputs_are_computed(void **state)
{
    (void)state;
    add_parameters();
    add_targets();
    expect(0, RUN "--steps 1", "");
    assert_values(&out, "value", 0.75, 4.25, 0, 4.25, 0, 0);
    assert_values(&out, "score", 5.75, 5);
    assert_null(mf_find_tensor(&out, "grad.table"));
    expect(0, RUN "--steps 2", "");
    assert_values(&out, "score", 5.5625, 5.125);
}

static void a_file_that_lacks_an_input_of_the_loss_is_inferred(void **state)
{
    (void)state;
    add_parameters();
    expect(0, RUN, "lacks input \"target\", so there is no loss");
    assert_values(&out, "score", 5.5, 4.5);
    assert_null(mf_find_tensor(&out, "loss"));
    expect(1, RUN "--grad --dump gap", "in: input \"target\" is missing");
}

static void a_file_has_all_the_parameters_or_none(void **state)
{
    (void)state;
    add_targets();
    expect(0, RUN, "has none of the graph's parameters");
    assert_values(&out, "score", 2, 1);
    add_values(&in, "table", MF_FLOAT, SHAPE(4), VALUES(1, 2, 4, 8));
    expect(1, RUN, "in: parameter \"bias\" is missing");
    add_values(&in, "bias", MF_FLOAT, (mf_shape){0}, VALUES(0.5));
    expect(1, RUN, "in: parameter \"table\" is f32[4], but the graph has f32[3]");
}

/* Trap I1. */
static void a_bad_index_names_the_input_the_example_and_the_value(void **state)
{
    (void)state;
    add_targets();
    int32_t *words = mf_find_tensor(&in, "words")->data;
    words[3] = 3;
    expect(1, RUN, "input \"words\", example 1: index 3 is outside [0, 3), where graph.lua:6");
    words[3] = -1;
    expect(1, RUN, "input \"words\", example 1: index -1");
}

static void a_bad_computed_index_fails_and_check_names_its_line(void **state)
{
    (void)state;
    add_targets();
    expect(1, RUN "-D offset=1", "an index that the graph computes is out of range");
    expect(1, "check graph.lua --in in -D offset=1", "graph.lua:6: error: gather: a computed index");
}

static void check_names_an_input_that_is_not_finite(void **state)
{
    (void)state;
    add_parameters();
    add_targets();
    expect(0, "check graph.lua --in in", "agrees");
    ((float *)mf_find_tensor(&in, "target")->data)[1] = NAN;
    expect(1, "check graph.lua --in in",
           "graph.lua:9: error: \"loss\" is not finite: it began here, where input \"target\" holds NaN");
}

static void a_files_recorded_options_and_step_are_used(void **state)
{
    (void)state;
    add_parameters();
    add_targets();
    expect(0, RUN "--grad -D dropout=0.5 --seed 5", "");
    const double score = mf_element(mf_find_tensor(&out, "score"), 0);
    const char *const recorded[][2] = {
        {"option.dropout", "0.5"}, {"step.seed", "5"}, {"step.number", "1"}, {"step.total", "9"}};
    for (int at = 0; at < MF_LENGTH(recorded); at++)
        assert_succeeds(mf_set_metadata(&in, recorded[at][0], recorded[at][1], &error), error);
    expect(0, RUN "--grad", "");
    assert_true(mf_element(mf_find_tensor(&out, "score"), 0) == score);
    int other_masks = 0;
    for (int number = 2; number < 6; number++) {
        assert_succeeds(mf_set_metadata(&in, "step.number", mf_format(&pool, "%d", number), &error), error);
        expect(0, RUN "--grad", "");
        other_masks += mf_element(mf_find_tensor(&out, "score"), 0) != score;
    }
    assert_true(other_masks > 0);
    expect(0, RUN "--grad -D dropout=0", "");
    assert_values(&out, "loss", 5);
}

static void a_model_folder_brings_its_weights(void **state)
{
    (void)state;
    add_targets();
    expect(0, "train graph.lua --train in --dev in --out model --epochs 1", "");
    expect(0, RUN "--steps 1", "");
    const mf_tensor *score = mf_find_tensor(&out, "score");
    const double trained[] = {mf_element(score, 0), mf_element(score, 1)};
    expect(0, "run model --in in --out out", "");
    assert_elements(&out, "score", trained, 2);
}

static void the_batch_that_ends_a_run_lets_check_name_the_line(void **state)
{
    (void)state;
    add_targets();
    expect(1, "train graph.lua --train in --dev in --out diverged -D rate=1e25 -D dropout=0.25 --batch 1",
           "not finite");
    expect(1, "check graph.lua --in diverged/failed-batch.safetensors",
           "graph.lua:10: error: \"loss\" is not finite");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_inputs, free_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(outputs_are_padded_like_the_inputs_and_come_with_gradients),
        TEST(steps_update_before_the_outputs_are_computed),
        TEST(a_file_that_lacks_an_input_of_the_loss_is_inferred),
        TEST(a_file_has_all_the_parameters_or_none),
        TEST(a_bad_index_names_the_input_the_example_and_the_value),
        TEST(a_bad_computed_index_fails_and_check_names_its_line),
        TEST(check_names_an_input_that_is_not_finite),
        TEST(a_files_recorded_options_and_step_are_used),
        TEST(a_model_folder_brings_its_weights),
        TEST(the_batch_that_ends_a_run_lets_check_name_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
