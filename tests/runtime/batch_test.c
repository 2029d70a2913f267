/* Packing, padding, index checks, datasets and random batches, on a graph with every kind of axis. */
#include <math.h>
#include <string.h>

#include "moonfuse/bench.h"
#include "runtime/toy.h"
#include "support/test.h"

enum { BAGS = MF_COUNT(0), SENTENCES = MF_COUNT(1), TOKENS = MF_COUNT(2), PAIRS = MF_COUNT(3) };
enum { LABEL, BAG, HEAD, GRID, SQUARE, TYPES };

static const mf_counts counts = {4,
                                 {{"bags", 0, 10, false},
                                  {"sentences", 0, 30, false},
                                  {"tokens", SENTENCES, 8, false},
                                  {"pairs", SENTENCES, 2, false}}};
static const mf_buffer inputs[] = {
    [LABEL] = {"label", MF_INPUT, MF_INT, .shape = {1, {BAGS}}},
    [BAG] = {"bag", MF_INPUT, MF_INT, {1, {SENTENCES}}, .into = BAGS},
    [HEAD] = {"head", MF_INPUT, MF_INT, .shape = {2, {SENTENCES, PAIRS}}},
    [GRID] = {"grid", MF_INPUT, MF_FLOAT, .shape = {4, {SENTENCES, PAIRS, 2, TOKENS}}},
    [SQUARE] = {"square", MF_INPUT, MF_FLOAT, .shape = {3, {SENTENCES, PAIRS, PAIRS}}},
    [TYPES] = {"types", MF_INPUT, MF_INT, .shape = {1, {2}}},
};
static const mf_index_check checks[] = {
    {LABEL, 7, {1, {BAGS}}, "bags.lua:1", 0},
    {MF_COMPUTED, TOKENS, {2, {SENTENCES, PAIRS}}, "bags.lua:2", 0},
    {HEAD, TOKENS, {2, {SENTENCES, PAIRS}}, "bags.lua:3", 0},
};
static const mf_program program = {
    .counts = &counts, .buffers = inputs, .buffer_count = TYPES + 1, .checks = checks, .check_count = 3};

static mf_error error;
static mf_tensors file;
static mf_batch batch;

/* Two sentences: one of 1 token and 2 pairs, and one of 2 tokens and 1 pair. */
static int make_file(void **state)
{
    (void)state;
    const double pad = NAN;
    add_values(&file, "tokens", MF_INT, SHAPE(2), VALUES(1, 2));
    add_values(&file, "pairs", MF_INT, SHAPE(2), VALUES(2, 1));
    add_values(&file, "label", MF_INT, SHAPE(1), VALUES(6));
    add_values(&file, "bag", MF_INT, SHAPE(2), VALUES(0, 0));
    add_values(&file, "head", MF_INT, SHAPE(2, 3), VALUES(0, 0, -99, 1, -99, -99));
    add_values(&file, "grid", MF_FLOAT, SHAPE(2, 2, 2, 2),
               VALUES(1, pad, 2, pad, 3, pad, 4, pad, 5, 6, 7, 8, pad, pad, pad, pad));
    add_values(&file, "square", MF_FLOAT, SHAPE(2, 2, 2), VALUES(1, 2, 3, 4, 5, pad, pad, pad));
    add_values(&file, "types", MF_INT, SHAPE(2), VALUES(8, 9));
    return 0;
}

static int free_all(void **state)
{
    (void)state;
    mf_free_tensors(&file);
    mf_free_batch(&batch);
    return 0;
}

static int32_t *integers(const mf_tensors *tensors, const char *name)
{
    return mf_find_tensor(tensors, name)->data;
}

static bool pack(void)
{
    mf_free_batch(&batch);
    return mf_pack_inputs(&batch, &program, &file, &error) && mf_check_batch(&program, &batch, &error);
}

static void packing_drops_the_padding_of_every_ragged_axis(void **state)
{
    (void)state;
    assert_succeeds(pack(), error);
    assert_int_equal(batch.sizes.rows[0], 1);
    assert_int_equal(batch.sizes.rows[1], 2);
    assert_values(&batch.columns, "head", 0, 0, 1);
    assert_values(&batch.columns, "grid", 1, 2, 3, 4, 5, 6, 7, 8);
    assert_values(&batch.columns, "square", 1, 2, 3, 4, 5);
}

static void padding_is_zeros_and_as_wide_as_the_file_had_it(void **state)
{
    (void)state;
    mf_tensors padded = {0};
    assert_succeeds(pack() && mf_pad_columns(&padded, &batch, &error), error);
    assert_values(&padded, "head", 0, 0, 0, 1, 0, 0);
    assert_values(&padded, "square", 1, 2, 0, 3, 4, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 0, 0);
    mf_free_tensors(&padded);
}

static void bad_lengths_are_refused(void **state)
{
    (void)state;
    integers(&file, "tokens")[1] = 3;
    assert_refused(pack(), error, "input \"grid\": it has room for 2, but \"tokens\" is 3 in example 1");
    integers(&file, "tokens")[1] = -1;
    assert_refused(pack(), error, "input \"tokens\", example 1: the length -1 is negative");
    mf_free_tensors(&file);
    assert_refused(pack(), error, "the lengths of ragged axis \"tokens\" are missing");
}

static void inputs_of_the_wrong_type_are_named(void **state)
{
    (void)state;
    mf_find_tensor(&file, "types")->shape = SHAPE(1);
    assert_refused(pack(), error, "input \"types\": it is i32[1], but should be i32[2]");
    mf_find_tensor(&file, "bag")->shape = SHAPE(1);
    assert_refused(pack(), error, "input \"bag\": it has 1 along \"sentences\", but \"tokens\" has 2");
    mf_find_tensor(&file, "label")->dtype = MF_FLOAT;
    assert_refused(pack(), error, "input \"label\": it is f32[1], but should be i32[bags]");
}

static void a_count_that_no_input_has_is_a_scalar(void **state)
{
    (void)state;
    const mf_program unlabelled = {.counts = &counts, .buffers = &inputs[BAG], .buffer_count = 1};
    assert_refused(mf_pack_inputs(&batch, &unlabelled, &file, &error), error,
                   "no input has the count \"bags\"");
    add_values(&file, "bags", MF_INT, (mf_shape){0}, VALUES(3));
    assert_succeeds(mf_pack_inputs(&batch, &unlabelled, &file, &error), error);
    mf_tensors padded = {0};
    assert_succeeds(mf_pad_inputs(&padded, &batch, &error), error);
    assert_values(&padded, "bags", 3);
    mf_free_tensors(&padded);
}

static void an_index_into_a_ragged_axis_has_its_own_examples_limit(void **state)
{
    (void)state;
    integers(&file, "head")[1] = 1;
    assert_refused(pack(), error,
                   "input \"head\", example 0: index 1 is outside [0, 1), where bags.lua:3 uses it");
    integers(&file, "tokens")[1] = 0;
    assert_refused(pack(), error, "example 1: axis tokens is empty, but bags.lua:2 indexes it");
}

static void a_nonempty_axis_refuses_an_empty_example(void **state)
{
    (void)state;
    mf_counts strict = counts;
    strict.items[mf_count_index(PAIRS)].nonempty = true;
    integers(&file, "pairs")[1] = 0;
    assert_succeeds(pack(), error);
    assert_refused(mf_check_batch(&(mf_program){.counts = &strict}, &batch, &error), error,
                   "example 1: axis pairs is empty, but the graph declares it nonempty");
}

static void gathering_offsets_indices_into_a_count(void **state)
{
    (void)state;
    mf_dataset dataset = {0};
    for (int32_t label = 4; label <= 6; label++) {
        integers(&file, "label")[0] = label;
        integers(&file, "pairs")[0] = label - 4;
        assert_succeeds(pack() && mf_add_example(&dataset, &batch, &error), error);
    }
    assert_values(&dataset.all.columns, "bag", 0, 0, 1, 1, 2, 2);
    mf_free_batch(&batch);
    assert_succeeds(mf_gather_examples(&batch, mf_all_examples(&dataset), &error), error);
    const mf_selection two = {&dataset, (int64_t[]){2, 0}, .count = 2};
    assert_succeeds(mf_gather_examples(&batch, two, &error), error);
    assert_succeeds(mf_check_batch(&program, &batch, &error), error);
    assert_values(&batch.columns, "label", 6, 4);
    assert_values(&batch.columns, "bag", 0, 0, 1, 1);
    assert_values(&batch.columns, "pairs", 2, 1, 0, 1);
    assert_values(&batch.columns, "square", 1, 2, 3, 4, 5, 5);
    assert_values(&batch.columns, "types", 8, 9);
    assert_int_equal(mf_example_of_row(&batch, SENTENCES, 1), 2);
    assert_int_equal(mf_example_of_row(&batch, SENTENCES, 2), 0);
    mf_free_dataset(&dataset);
}

static void examples_that_cannot_be_batched_are_refused(void **state)
{
    (void)state;
    mf_dataset dataset = {0};
    assert_succeeds(pack() && mf_add_example(&dataset, &batch, &error), error);
    integers(&batch.columns, "bag")[1] = 1;
    assert_refused(mf_add_example(&dataset, &batch, &error), error,
                   "example 1: input \"bag\": index 1 is outside [0, 1)");
    integers(&batch.columns, "bag")[1] = 0;
    integers(&batch.columns, "types")[1] = 0;
    assert_refused(mf_add_example(&dataset, &batch, &error), error,
                   "\"types\" has no count, so it must be the same");
    assert_values(&dataset.all.columns, "label", 6);
    mf_free_dataset(&dataset);
    assert_refused(mf_split_rows(&dataset, &batch, &error), error, "\"sentences\" has 2 and \"bags\" has 1");
    mf_free_dataset(&dataset);
}

static void shuffling_makes_every_order(void **state)
{
    (void)state;
    int seen[3][3][3] = {0};
    for (uint64_t key = 0; key < 600; key++) {
        int64_t order[] = {0, 1, 2};
        mf_shuffle(order, 3, key);
        seen[order[0]][order[1]][order[2]]++;
    }
    for (int first = 0; first < 3; first++)
        for (int step = 1; step < 3; step++)
            assert_in_range(seen[first][(first + step) % 3][(first + 2 * step) % 3], 70, 130);
}

static bool has_length(const char *name, int32_t length)
{
    for (int64_t row = 0; row < batch.sizes.rows[1]; row++)
        if (integers(&batch.columns, name)[row] == length)
            return true;
    return false;
}

static bool draw(mf_random_request request)
{
    mf_free_batch(&batch);
    return mf_random_batch(&batch, &(const mf_program *){&program}, 1, request, &error) &&
           mf_check_batch(&program, &batch, &error);
}

static void random_batches_pass_the_checks_and_reach_the_edges(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 50; seed++) {
        assert_succeeds(draw((mf_random_request){seed, .small = true}), error);
        assert_true(has_length("pairs", 0) && has_length("pairs", 1) && has_length("tokens", 1));
        assert_succeeds(draw((mf_random_request){seed, .small = true, .no_empty = true}), error);
        assert_false(has_length("pairs", 0) || has_length("tokens", 0));
    }
    assert_succeeds(draw((mf_random_request){.rows = 100}), error);
    assert_int_equal(batch.sizes.rows[0], 100);
    assert_int_equal(batch.sizes.rows[1], 300);
    assert_in_range(mf_element_count(&counts, &batch.sizes, &SHAPE(SENTENCES, TOKENS)), 300 * 7, 300 * 9);
    assert_non_null(
        memmem(integers(&batch.columns, "label"), 100 * sizeof(int32_t), &(int32_t){6}, sizeof(int32_t)));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_file, free_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(packing_drops_the_padding_of_every_ragged_axis),
        TEST(padding_is_zeros_and_as_wide_as_the_file_had_it),
        TEST(bad_lengths_are_refused),
        TEST(inputs_of_the_wrong_type_are_named),
        TEST(a_count_that_no_input_has_is_a_scalar),
        TEST(an_index_into_a_ragged_axis_has_its_own_examples_limit),
        TEST(gathering_offsets_indices_into_a_count),
        TEST(a_nonempty_axis_refuses_an_empty_example),
        TEST(examples_that_cannot_be_batched_are_refused),
        TEST(shuffling_makes_every_order),
        TEST(random_batches_pass_the_checks_and_reach_the_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
