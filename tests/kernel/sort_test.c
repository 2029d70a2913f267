/* Sorting against the definition of its order, with the methods that scripts' data seldom reach. */
#include "kernel/isa_main.h"

enum { LONGEST = 700, PATTERNS = 5 };

static int32_t key_at(int pattern, int at, int length)
{
    const int32_t drawn = (int32_t)mf_mix64((uint64_t)length * LONGEST + (uint64_t)at);
    const int32_t keys[PATTERNS] = {drawn, drawn % 3, at, -at, at < length / 2 ? at : length - at};
    return keys[pattern];
}

/* Each kept position must follow just as many elements as its place says. */
static void assert_ordered(const int32_t *order, int kept, const int32_t *keys, int length, bool descend)
{
    for (int place = 0; place < kept; place++) {
        const int32_t own = order[place];
        int before = 0;
        assert_in_range(own, 0, length - 1);
        for (int at = 0; at < length; at++)
            before += keys[at] == keys[own] ? at < own : (keys[at] > keys[own]) == descend;
        assert_int_equal(before, place);
    }
}

static void any_part_of_any_row_is_put_in_order(void **state)
{
    (void)state;
    int32_t keys[LONGEST], order[LONGEST + 1];
    for (int length = 0; length < LONGEST; length += 1 + length / 4)
        for (int pattern = 0; pattern < PATTERNS; pattern++) {
            for (int at = 0; at < length; at++)
                keys[at] = key_at(pattern, at, length);
            for (int kept = length; kept >= 0; kept = kept > 0 ? kept / 3 : -1) {
                const bool descend = (kept + pattern) % 2;
                order[kept] = -1;
                mf_sort_row(order, kept, keys, length, descend);
                assert_ordered(order, kept, keys, length, descend);
                assert_int_equal(order[kept], -1);
            }
        }
}

static void the_heapsort_finishes_what_partitions_leave(void **state)
{
    (void)state;
    int32_t keys[LONGEST], order[LONGEST];
    for (int pattern = 0; pattern < PATTERNS; pattern++) {
        for (int at = 0; at < LONGEST; at++) {
            keys[at] = key_at(pattern, at, LONGEST);
            order[at] = at;
        }
        mf_quicksort(order, LONGEST, pattern % 2, (mf_keys){keys, LONGEST, false, false});
        assert_ordered(order, LONGEST, keys, LONGEST, false);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_part_of_any_row_is_put_in_order),
        cmocka_unit_test(the_heapsort_finishes_what_partitions_leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
