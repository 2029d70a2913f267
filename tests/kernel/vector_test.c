/* Moves, elementwise operations, accumulators and guards. */
#include "kernel/isa_main.h"

#include <sys/mman.h>
#include <unistd.h>

enum { WIDEST = 67 };

static void moves_touch_only_live_lanes(void **state)
{
    (void)state;
    const size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page, page, PROT_NONE), 0);
    for (int lanes = 0; lanes <= MF_LANES; lanes++) {
        float *floats = (float *)(pages + page) - lanes;
        mf_store(floats, mf_to_float(mf_iota(1, 1)), lanes);
        const mf_vec loaded = mf_load(floats, lanes);
        for (int lane = 0; lane < MF_LANES; lane++)
            assert_same_float(loaded[lane], lane < lanes ? (float)lane + 1 : 0);

        int32_t *ints = (int32_t *)pages;
        mf_store(ints, mf_splat(7), MF_LANES);
        mf_store(ints, mf_iota(-1, -1), lanes);
        for (int lane = 0; lane < MF_LANES; lane++)
            assert_int_equal(mf_load(ints, MF_LANES)[lane], lane < lanes ? -1 - lane : 7);
    }
    munmap(pages, 2 * page);
}

static void strides_run_both_ways(void **state)
{
    (void)state;
    enum { MIDDLE = 3 * MF_LANES };
    for (int64_t stride = -3; stride <= 3; stride += 2) {
        for (int lanes = 0; lanes <= MF_LANES; lanes++) {
            float memory[2 * MIDDLE] = {0};
            mf_store_strided(memory + MIDDLE, stride, mf_to_float(mf_iota(1, 1)), MF_LANES);
            mf_store_strided(memory + MIDDLE, stride, mf_to_float(mf_iota(-1, -1)), lanes);
            const mf_vec loaded = mf_load_strided(memory + MIDDLE, stride, lanes);
            for (int lane = 0; lane < MF_LANES; lane++) {
                const float number = (float)lane + 1;
                assert_same_float(memory[MIDDLE + lane * stride], lane < lanes ? -number : number);
                assert_same_float(loaded[lane], lane < lanes ? -number : 0);
            }
        }
    }
}

static void iota_wraps(void **state)
{
    (void)state;
    assert_int_equal(mf_iota(INT32_MAX, 1)[1], INT32_MIN);
    assert_int_equal(mf_iota((INT64_C(1) << 32) + 5, -2)[3], -1);
}

#define CHECK_BOTH_FORMS(ASSERT, NAME, a, b, expected)       \
    do {                                                     \
        ASSERT(NAME(a, b), expected);                        \
        ASSERT(NAME(mf_splat(a), mf_splat(b))[1], expected); \
    } while (0)

#define CHECK_COMPARISONS(a, b)                                              \
    do {                                                                     \
        CHECK_BOTH_FORMS(assert_int_equal, mf_less, a, b, (a) < (b));        \
        CHECK_BOTH_FORMS(assert_int_equal, mf_less_equal, a, b, (a) <= (b)); \
        CHECK_BOTH_FORMS(assert_int_equal, mf_equal, a, b, (a) == (b));      \
        CHECK_BOTH_FORMS(assert_int_equal, mf_not_equal, a, b, (a) != (b));  \
    } while (0)

static void floats_are_ordered_and_nan_spreads(void **state)
{
    (void)state;
    static const float values[] = {-INFINITY, -1, 0, 2.5F, INFINITY, NAN};
    for (int pair = 0; pair < 6 * 6; pair++) {
        const float a = values[pair / 6], b = values[pair % 6];
        CHECK_COMPARISONS(a, b);
        CHECK_BOTH_FORMS(assert_same_float, mf_maximum, a, b, isunordered(a, b) ? NAN : fmaxf(a, b));
        CHECK_BOTH_FORMS(assert_same_float, mf_minimum, a, b, isunordered(a, b) ? NAN : fminf(a, b));
        assert_same_float(mf_abs(mf_splat(a))[0], fabsf(a));
    }
}

static void ints_are_ordered(void **state)
{
    (void)state;
    static const int32_t values[] = {-INT32_MAX, -1, 0, INT32_MAX - 1, INT32_MAX};
    for (int pair = 0; pair < 5 * 5; pair++) {
        const int32_t a = values[pair / 5], b = values[pair % 5];
        CHECK_COMPARISONS(a, b);
        CHECK_BOTH_FORMS(assert_int_equal, mf_maximum, a, b, a > b ? a : b);
        CHECK_BOTH_FORMS(assert_int_equal, mf_minimum, a, b, a < b ? a : b);
        assert_int_equal(mf_abs(a), abs(a));
        assert_int_equal(mf_abs(mf_splat(a))[0], abs(a));
    }
}

static void where_ignores_what_it_does_not_choose(void **state)
{
    (void)state;
    const mf_ivec condition = {2, 0};
    const mf_vec a = {1, NAN}, b = {INFINITY, 2};
    assert_same_float(mf_where(condition, a, b)[0], 1);
    assert_same_float(mf_where(condition, a, b)[1], 2);
    assert_same_float(mf_where(0, NAN, 2.0F), 2);
    assert_int_equal(mf_where(condition, mf_splat(5), mf_splat(6))[0], 5);
    assert_int_equal(mf_where(-4, 5, 6), 5);
}

static void conversion_truncates_and_saturates(void **state)
{
    (void)state;
    static const float from[] = {-2.9F, 2.9F, NAN, 0x1p31F, -0x1p31F, INFINITY, -1e20F, 2147483520.0F};
    static const int32_t to[] = {-2, 2, 0, INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN, 2147483520};
    for (size_t at = 0; at < sizeof to / sizeof *to; at++) {
        assert_int_equal(mf_to_int(from[at]), to[at]);
        assert_int_equal(mf_to_int(mf_splat(from[at]))[2], to[at]);
    }
    assert_same_float(mf_to_float(-3), -3);
}

static void random_vectors_match_the_runtime(void **state)
{
    (void)state;
    const uint64_t key = mf_random_key(1, 2, 3);
    const mf_ivec position = mf_iota(-5, 1000003);
    for (int lane = 0; lane < MF_LANES; lane++) {
        const float expected = mf_random_at(key, (uint32_t)position[lane]);
        assert_same_float(mf_uniform(key, position)[lane], expected);
        assert_same_float(mf_uniform(key, position[lane]), expected);
    }
}

typedef struct {
    float sum, max;
    int32_t argmax;
} summary;

/* The spare lanes hold NaN, which would show in every result. */
static summary summarise(const float *row, int width)
{
    mf_sum_of sum = mf_sum_start();
    mf_max_of max = mf_max_start();
    mf_argmax_of argmax = mf_argmax_start();
    for (int at = 0; at < width; at += MF_LANES) {
        const int lanes = mf_lanes(width - at);
        const mf_vec x = mf_blend(mf_live(lanes), mf_load(row + at, lanes), mf_splat(NAN));
        mf_sum_add(&sum, x, lanes);
        mf_max_add(&max, x, lanes);
        mf_argmax_add(&argmax, x, mf_iota(at, 1), lanes);
    }
    return (summary){mf_sum_across(sum), mf_max_across(max), mf_argmax_across(argmax)};
}

static void spare_lanes_stay_out_of_reductions(void **state)
{
    (void)state;
    float row[WIDEST];
    for (int width = 1; width <= WIDEST; width++) {
        for (int at = 0; at < width; at++)
            row[at] = (float)(at - width);
        const summary result = summarise(row, width);
        assert_same_float(result.sum, (float)(width * (width + 1)) / -2);
        assert_same_float(result.max, -1);
        assert_int_equal(result.argmax, width - 1);
    }
    assert_same_float(summarise(row, 0).max, -INFINITY);
    assert_int_equal(summarise(row, 0).argmax, 0);
}

static void the_first_maximum_or_nan_wins(void **state)
{
    (void)state;
    for (int first = 0; first < WIDEST; first++) {
        for (int second = first; second < WIDEST; second++) {
            float row[WIDEST] = {0};
            row[first] = row[second] = 7;
            assert_int_equal(summarise(row, WIDEST).argmax, first);
            row[0] = row[WIDEST - 1] = INFINITY;
            row[first] = row[second] = NAN;
            assert_int_equal(summarise(row, WIDEST).argmax, first);
            assert_same_float(summarise(row, WIDEST).max, NAN);
        }
    }
}

static void lanes_accumulate_separately_and_sums_do_not_drift(void **state)
{
    (void)state;
    mf_sum_of sum = mf_sum_start();
    mf_max_of max = mf_max_start();
    mf_argmax_of argmax = mf_argmax_start();
    for (int row = 0; row < 1000000; row++)
        mf_sum_add(&sum, mf_to_float(mf_iota(0, 1)) * 0.1F, MF_LANES);
    for (int row = 0; row < MF_LANES; row++) {
        const mf_vec x = mf_to_float(mf_minimum(mf_iota(0, 1), mf_splat(row)));
        mf_max_add(&max, x, MF_LANES);
        mf_argmax_add(&argmax, x, mf_splat(row), MF_LANES);
    }
    for (int lane = 0; lane < MF_LANES; lane++) {
        assert_float_equal(mf_sum_each(sum)[lane], 100000 * lane, 1);
        assert_same_float(mf_max_each(max)[lane], (float)lane);
        assert_int_equal(mf_argmax_each(argmax)[lane], lane);
    }
}

static void a_row_is_claimed_and_zeroed_once(void **state)
{
    (void)state;
    int32_t slots[4 + 1] = {0};
    float rows[] = {9, 9, 9, 9, 9, 9};
    assert_int_equal(mf_claim_row(slots, rows, 3, 4, 2), 1);
    rows[2] += 5;
    assert_int_equal(mf_claim_row(slots, rows, 0, 4, 2), 2);
    assert_int_equal(mf_claim_row(slots, rows, 3, 4, 2), 1);
    assert_memory_equal(slots, ((int32_t[]){2, 0, 0, 1, 2}), sizeof slots);
    assert_memory_equal(rows, ((float[]){9, 9, 5, 0, 0, 0}), sizeof rows);
}

static void bad_indices_are_clamped_and_reported(void **state)
{
    (void)state;
    for (int64_t at = -2; at < 7; at++) {
        const bool inside = at >= 0 && at < 5;
        mf_step step = {0};
        assert_int_equal(mf_checked(at, 5, &step), inside ? at : (at > 0) * 4);
        assert_int_equal(step.faults, inside ? 0 : MF_BAD_INDEX);
        assert_int_equal(mf_inside(at, 5), inside);
        assert_int_equal(mf_inside(mf_iota(at, 1), 5)[0], inside);
    }
    assert_int_equal(mf_inside(mf_splat(INT32_MAX), INT64_C(1) << 32)[0], 1);
    assert_int_equal(mf_inside(mf_splat(0), 0)[0], 0);
}

static void only_live_lanes_are_watched(void **state)
{
    (void)state;
    static const float bad[] = {INFINITY, -INFINITY, NAN};
    for (int lane = 0; lane < MF_LANES; lane++) {
        mf_step step = {0}, scalar_step = {0};
        mf_vec x = mf_splat(-FLT_MAX);
        x[lane] = bad[lane % 3];
        mf_watch_lanes(x, lane, &step);
        mf_watch(FLT_MAX, &step);
        assert_int_equal(step.faults, 0);
        mf_watch_lanes(x, lane + 1, &step);
        mf_watch(x[lane], &scalar_step);
        assert_int_equal(step.faults, MF_NOT_FINITE);
        assert_int_equal(scalar_step.faults, MF_NOT_FINITE);
    }
}

static void bfloat16_rounds_ties_to_even_and_keeps_nan(void **state)
{
    (void)state;
    const mf_vec quiet_in_its_low_bits = (mf_vec)mf_splat(0x7F800001), zero = mf_splat(0.0F);
    const float given[] = {0x1.01p0F, 0x1.03p0F, -0x1.0101p0F, INFINITY, FLT_MAX, quiet_in_its_low_bits[0]};
    const float wanted[] = {1, 0x1.04p0F, -0x1.02p0F, INFINITY, INFINITY, NAN};
    for (size_t at = 0; at < sizeof given / sizeof *given; at++) {
        const mf_vec x = mf_splat(given[at]), one = mf_splat(1.0F);
        assert_same_float(
            mf_add_products_of_bfloat16(mf_pair_bfloat16(x, zero), mf_pair_bfloat16(one, zero), zero)[0],
            wanted[at]);
        assert_same_float(
            mf_add_products_of_bfloat16(mf_pair_bfloat16(zero, x), mf_pair_bfloat16(zero, one), zero)[0],
            wanted[at]);
        const mf_uvec bits = __builtin_convertvector(mf_round_to_bfloat16(x), mf_uvec);
        assert_same_float(((mf_vec)(bits << 16))[MF_LANES - 1], wanted[at]);
    }
    const mf_vec lanes = mf_to_float(mf_iota(0, 1));
    const mf_vec sums = mf_add_products_of_bfloat16(mf_pair_bfloat16(lanes, lanes + 1),
                                                    mf_pair_bfloat16(zero + 2, zero + 64), zero + 0.5F);
    for (int lane = 0; lane < MF_LANES; lane++)
        assert_same_float(sums[lane], 66 * (float)lane + 64.5F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(moves_touch_only_live_lanes),
        cmocka_unit_test(strides_run_both_ways),
        cmocka_unit_test(iota_wraps),
        cmocka_unit_test(bfloat16_rounds_ties_to_even_and_keeps_nan),
        cmocka_unit_test(floats_are_ordered_and_nan_spreads),
        cmocka_unit_test(ints_are_ordered),
        cmocka_unit_test(where_ignores_what_it_does_not_choose),
        cmocka_unit_test(conversion_truncates_and_saturates),
        cmocka_unit_test(random_vectors_match_the_runtime),
        cmocka_unit_test(spare_lanes_stay_out_of_reductions),
        cmocka_unit_test(the_first_maximum_or_nan_wins),
        cmocka_unit_test(lanes_accumulate_separately_and_sums_do_not_drift),
        cmocka_unit_test(a_row_is_claimed_and_zeroed_once),
        cmocka_unit_test(bad_indices_are_clamped_and_reported),
        cmocka_unit_test(only_live_lanes_are_watched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
