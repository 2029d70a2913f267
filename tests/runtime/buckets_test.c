/* The sizes at which the GPU's steps are launched. */
#include "../../runtime/cuda/buckets.h"
#include "runtime/toy.h"
#include "support/test.h"

enum { BAGS = MF_COUNT(0), ROWS = MF_COUNT(1), LENGTH = MF_COUNT(2), PAIRS = MF_COUNT(3) };

static const mf_counts counts = {
    4, {{"bags", 0, 8, false}, {"rows", 0, 8, false}, {"length", ROWS, 6, false}, {"pairs", ROWS, 6, false}}};

static void rounding_wastes_less_than_an_eighth(void **state)
{
    (void)state;
    int distinct = 0;
    for (int64_t size = 1; size <= 1 << 16; size++) {
        const int64_t bucket = mf_round_to_bucket(size);
        assert_in_range(bucket, size, size + size / 8);
        assert_int_equal(mf_round_to_bucket(bucket), bucket);
        assert_true(size < 256 || bucket % 32 == 0);
        distinct += size > 1 << 15 && bucket == size;
    }
    assert_int_equal(distinct, 8);
    assert_int_equal(mf_round_to_bucket(0), 0);
    assert_int_equal(mf_round_to_bucket(INT64_MAX - 1), INT64_MAX);
}

/* With 35 bags, and 33 rows of which the first has 101 words and 3 pairs. */
static int64_t bucket_with_stride(mf_shape shape, mf_shape stride)
{
    const mf_buffer buffer = {"buffer", MF_TEMPORARY, .shape = shape};
    const mf_launch launch = {.product = &(mf_device_product){.right.column_stride = stride}};
    const mf_program program = {.counts = &counts,
                                .buffers = &buffer,
                                .buffer_count = 1,
                                .device = "cuda",
                                .device_code = &(mf_cuda_program){.launches = &launch, .launch_count = 1}};
    const int32_t lengths[33] = {101}, pairs[33] = {3};
    mf_buckets buckets;
    mf_error error;
    assert_succeeds(mf_open_buckets(&buckets, &program, &error), error);
    mf_choose_buckets(&buckets, &(mf_sizes){{35, 33}, {NULL, NULL, lengths, pairs}});
    const int64_t size = mf_bucket_size(&buckets, &shape);
    mf_close_buckets(&buckets);
    return size;
}

static void counts_and_totals_are_rounded_but_widths_are_not(void **state)
{
    (void)state;
    assert_int_equal(bucket_with_stride(SHAPE(BAGS, 17, ROWS), SHAPE(1)), 36 * 17 * 36);
    assert_int_equal(bucket_with_stride(SHAPE(ROWS, LENGTH, 17), SHAPE(1)), 104 * 17);
    assert_int_equal(bucket_with_stride(SHAPE(ROWS, PAIRS, BAGS, LENGTH), SHAPE(1)), 320 * 36);
    assert_int_equal(bucket_with_stride((mf_shape){0}, SHAPE(1)), 1);
}

static void what_occurs_in_a_stride_is_never_rounded(void **state)
{
    (void)state;
    assert_int_equal(bucket_with_stride(SHAPE(BAGS, ROWS), SHAPE(5, ROWS)), 36 * 33);
    assert_int_equal(bucket_with_stride(SHAPE(ROWS, PAIRS, LENGTH), SHAPE(ROWS, LENGTH, PAIRS)), 303);
    assert_int_equal(bucket_with_stride(SHAPE(ROWS, LENGTH), SHAPE(ROWS, LENGTH, PAIRS)), 104);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_wastes_less_than_an_eighth),
        cmocka_unit_test(counts_and_totals_are_rounded_but_widths_are_not),
        cmocka_unit_test(what_occurs_in_a_stride_is_never_rounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
