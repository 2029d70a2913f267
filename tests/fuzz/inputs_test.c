/* The fuzzers' seeds, and what they have found. A file's name says whether it is good or bad. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/targets.h"
#include "moonfuse/files.h"
#include "support/test.h"

static void check_input(const char *path)
{
    char target[32], kind[8];
    assert_int_equal(sscanf(path, "tests/fuzz/inputs/%31[^/]/%7[a-z]", target, kind), 2);
    mf_error error = {0};
    size_t size_bytes = 0;
    char *bytes = mf_read_file(path, &size_bytes, &error);
    assert_succeeds(bytes != NULL, error);
    const verdict found = parse_as(target, bytes, size_bytes, &error);
    free(bytes);
    if (found != (strcmp(kind, "good") == 0 ? ACCEPTED : REFUSED))
        fail_msg("%s: %s", path, found == ACCEPTED ? "it was accepted" : error.message);
}

static void good_inputs_are_accepted_and_bad_ones_refused_in_words(void **state)
{
    (void)state;
    glob_t files;
    assert_int_equal(glob("tests/fuzz/inputs/*/*", 0, NULL, &files), 0);
    for (size_t at = 0; at < files.gl_pathc; at++)
        check_input(files.gl_pathv[at]);
    globfree(&files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(good_inputs_are_accepted_and_bad_ones_refused_in_words)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
