/* Lines, word vectors, and examples as nested lists. */
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "data/task/examples.h"
#include "data/text/lines.h"
#include "data/text/vectors.h"
#include "moonfuse/files.h"
#include "script/budget.h"
#include "support/test.h"

static mf_error error;

static void lines_end_in_any_way_and_lose_their_mark(void **state)
{
    (void)state;
    mf_lines lines;
    assert_succeeds(mf_open_lines(&lines, scratch_file("lines", "\xEF\xBB\xBFx\r\n\r\ny\rz\n\nlast"), &error),
                    error);
    const char *expected[] = {"x", "", "y", "z", "", "last"};
    for (int at = 0; at < 6; at++) {
        assert_succeeds(mf_read_line(&lines, &error), error);
        assert_int_equal(lines.number, at + 1);
        assert_int_equal(lines.size_bytes, strlen(expected[at]));
        assert_memory_equal(lines.text, expected[at], lines.size_bytes);
    }
    assert_true(mf_read_line(&lines, &error) && !lines.text);
    mf_close_lines(&lines);
}

static void another_encoding_is_refused_by_line(void **state)
{
    (void)state;
    mf_lines lines;
    assert_succeeds(mf_open_lines(&lines, scratch_file("latin", "tea\ncaf\xE9\n"), &error), error);
    assert_true(mf_read_line(&lines, &error));
    assert_false(mf_read_line(&lines, &error));
    assert_contains(error.message, "latin:2: this is not UTF-8 text (byte 4 of the line is 0xE9); save");
    mf_close_lines(&lines);
}

static bool read_vectors(mf_vectors *vectors, const char *path)
{
    *vectors = (mf_vectors){.path = path, .spare_limit = 1};
    json_t *wanted = json_pack("{s:b, s:b, s:b}", "tea", 1, "cup", 1, "absent", 1);
    const bool ok = mf_read_vectors(vectors, wanted, &error);
    json_decref(wanted);
    return ok;
}

/* Every file holds an entry of several tokens, and then the, Tea, of, tea, CUP. */
static void check_vectors(const char *path)
{
    mf_vectors vectors;
    assert_succeeds(read_vectors(&vectors, path), error);
    assert_int_equal(vectors.width, 2);
    assert_int_equal(vectors.count, 3);
    assert_memory_equal(mf_find_vector(&vectors, "the"), ((float[]){1, -1}), 8);
    assert_memory_equal(mf_find_vector(&vectors, "tea"), ((float[]){4, -4}), 8);
    assert_memory_equal(mf_find_vector(&vectors, "cup"), ((float[]){5, -5}), 8);
    mf_free_vectors(&vectors);
}

static void check_plain_and_gzipped(const char *path)
{
    check_vectors(path);
    size_t size_bytes = 0;
    char *bytes = mf_read_file(path, &size_bytes, &error);
    gzFile packed = gzopen(scratch_path("packed"), "wb");
    assert_int_equal(gzwrite(packed, bytes, (unsigned)size_bytes), size_bytes);
    gzclose(packed);
    free(bytes);
    check_vectors(scratch_path("packed"));
}

static void every_form_of_vectors_gives_the_same_rows(void **state)
{
    (void)state;
    check_plain_and_gzipped(
        scratch_file("glove", "a_b 0 0\nthe 1 -1\n. . . 9 9\nTea 2 -2\nof 3 -3\ntea 4 -4\nCUP 5 -5e0"));
    check_vectors(scratch_file(
        "vec", "6 2\r\na_b 0 0 \r\nthe 1 -1 \r\nTea 2 -2\r\nof 3 -3\r\ntea\t4\t-4\r\nCUP 5 -5\r\n"));
    scratch_file("words.lst", "a tea\nthe\nTea\nof\ntea\nCUP\n");
    scratch_file("embeddings.txt", "0 0\n1 -1\n2 -2\n3 -3\n4 -4\n5 -5\n");
    check_vectors(scratch_path("."));

    const char *words[] = {"a_b", "the", "Tea", "of", "tea", "CUP"}, *path = scratch_path("binary");
    FILE *file = fopen(path, "wb");
    fputs("6 2\n", file);
    for (int at = 0; at < 6; at++) {
        fprintf(file, "%s%s ", at % 2 ? "\n" : "", words[at]);
        fwrite((float[]){(float)at, (float)-at}, sizeof(float), 2, file);
    }
    fclose(file);
    check_plain_and_gzipped(path);
}

static void bad_vectors_name_their_fault(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"tea 1 2\nof 1\n", "bad:2: the line has 1 values, where 2 are expected"},
        {"tea 1 2\nof 1 2 3\n", "bad:2: the line has 3 values"},
        {"tea 1 nan\n", "bad:1: \"nan\" is not a finite number"},
        {"3 2\ntea 1 2\n", "promises 3 words, but it has 1"},
        {"2 1\ntea \x01\x02\x03\x04of \x01", "word 2 of 2: the file is cut short"},
        {"1 1\ntea \x01\x02\x03\x04\nof \x01\x02\x03\x04", "goes on after the 1 words"},
        {"of 1 2\n", "none of the corpus's words"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        mf_vectors vectors;
        assert_false(read_vectors(&vectors, scratch_file("bad", cases[at][0])));
        assert_contains(error.message, cases[at][1]);
        mf_free_vectors(&vectors);
    }
}

/* A bag owns any number of sentences, each with its own length. */
static const mf_counts counts = {
    3, {{"bags", 0, 1, false}, {"sentences", 0, 1, false}, {"length", MF_COUNT(1), 1, false}}};
static const mf_buffer inputs[] = {
    {"words", MF_INPUT, MF_INT, {2, {MF_COUNT(1), MF_COUNT(2)}}, .into = 0},
    {"bag", MF_INPUT, MF_INT, {1, {MF_COUNT(1)}}, .into = MF_COUNT(0)},
    {"label", MF_INPUT, MF_INT, {1, {MF_COUNT(0)}}, .into = 0},
};

static bool pack(lua_State *lua, const char *code, mf_dataset *dataset)
{
    static const mf_program program = {.counts = &counts, .buffers = inputs, .buffer_count = 3};
    assert_int_equal(luaL_dostring(lua, code), LUA_OK);
    return mf_pack_example(lua, &program, dataset, &error);
}

static void an_example_may_own_several_ragged_rows(void **state)
{
    (void)state;
    mf_budget budget;
    lua_State *lua = mf_new_lua(&budget, "test");
    mf_dataset dataset = {0};
    assert_succeeds(pack(lua, "return {words = {{1, 2}, {}}, bag = {0, 0}, label = 7}", &dataset), error);
    assert_succeeds(pack(lua, "return {words = {{3}}, bag = {0}, label = 8}", &dataset), error);
    assert_memory_equal(dataset.all.sizes.lengths[2], ((int32_t[]){2, 0, 1}), 12);
    assert_memory_equal(mf_find_tensor(&dataset.all.columns, "bag")->data, ((int32_t[]){0, 0, 1}), 12);

    mf_output_cursor cursor = {.outputs = &dataset.all};
    assert_true(mf_push_outputs(lua, &cursor, &error) && mf_push_outputs(lua, &cursor, &error));
    lua_setglobal(lua, "second");
    assert_int_equal(luaL_dostring(lua, "return #second.words .. second.words[1][1] .. second.label"),
                     LUA_OK);
    assert_string_equal(lua_tostring(lua, -1), "138");
    mf_close_cursor(&cursor);

    assert_false(pack(lua, "return {words = {{3}}, bag = {0, 0}, label = 8}", &dataset));
    assert_contains(error.message, "a list along sentences has 2 items, not 1");
    assert_false(pack(lua, "return {words = {{3}}, bag = {0}}", &dataset));
    assert_contains(error.message, "\"label\", which is i32[bags]: the task does not supply it");
    mf_free_dataset(&dataset);
    lua_close(lua);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_end_in_any_way_and_lose_their_mark),
        cmocka_unit_test(another_encoding_is_refused_by_line),
        cmocka_unit_test(every_form_of_vectors_gives_the_same_rows),
        cmocka_unit_test(bad_vectors_name_their_fault),
        cmocka_unit_test(an_example_may_own_several_ragged_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
