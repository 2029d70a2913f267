/* CSV that a spreadsheet opens with all text as text. */
#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "data/text/spreadsheet.h"
#include "moonfuse/random.h"
#include "support/test.h"

/* The texts have a bar between them. */
static void assert_altered(const char *texts, bool expected)
{
    for (size_t length = 0; *texts; texts += length + (texts[length] != '\0')) {
        length = strcspn(texts, "|");
        if (mf_spreadsheet_alters(texts, length) != expected)
            fail_msg("\"%.*s\" is %s", (int)length, texts, expected ? "not guarded" : "guarded");
    }
}

static void formulas_are_guarded(void **state)
{
    (void)state;
    assert_altered(
        "=1+1|+x|-x|@SUM(A1)|\tx|\rx| \tx|  =x|\n=x|＝x|＋x|－x|＠x|−x|\u3000=x|\u00a0=x|\u200b=x|\ufeff=x",
        true);
    assert_true(mf_spreadsheet_alters("\0=x", 3));
    char far[1000];
    snprintf(far, sizeof far, "%900s", "=x");
    assert_altered(far, true);
}

static void numbers_and_dates_that_would_read_otherwise_are_guarded(void **state)
{
    (void)state;
    assert_altered(
        "007|00|1e5|2310009E13|1E-5|1e 5|1.10|.5|1,000|1 000|5%|$5|5 €|(5)| 12|12 |１２|٣|123456789012",
        true);
    assert_altered("3-4|1/2|1 1/2|1.2.3|12:30|5 pm|5PM|5 p|2020-01-02T03:04:05Z|2020年1月2日", true);
    assert_altered("SEPT2|MARCH1|Oct-4|3 May|May 1990|Monday, May 3, 2021|3. März|TRUE|false|#N/A", true);
}

static void other_text_is_left_alone(void **state)
{
    (void)state;
    assert_altered(
        "Ada|May|a1|e5|p53|1a|3M|0|7|1990|12345678901|Apollo 11|Boeing 747|5-FU|COVID-19|x=y|a@b.c|true love|"
        " Ada|東京|#1|3#2|(a)|$|Zoë|21st|e|.",
        false);
    assert_false(mf_spreadsheet_alters("", 0));
}

static char *written(json_t *row, size_t *size_bytes)
{
    char *text = NULL;
    FILE *out = open_memstream(&text, size_bytes);
    mf_write_csv_row(row, out);
    fclose(out);
    json_decref(row);
    return text;
}

static void text_is_quoted_and_numbers_are_not(void **state)
{
    (void)state;
    size_t size_bytes = 0;
    char *line =
        written(json_pack("[s,s,s,s,s,i,f]", "a,\"b\"\nc", "007", "'007", "'Tis", "", -3, 0.93), &size_bytes);
    assert_string_equal(line, "\"a,\"\"b\"\"\nc\",\"'007\",\"''007\",\"'Tis\",\"\",-3,0.93\n");
    free(line);
}

static void keep_cell(void *text, size_t size_bytes, void *cells)
{
    json_array_append_new(cells, json_stringn(text, size_bytes));
}

static void any_text_comes_back_with_at_most_an_apostrophe_before_it(void **state)
{
    (void)state;
    static const char *const pieces[] = {"=", "-", "'", "\"",  ",", "\n", "\r",     " ",  "0",
                                         "7", "e", "t", "may", "é", "＝", "\u0301", "年", "\u200b"};
    for (uint64_t seed = 1; seed <= 3000; seed++) {
        mf_pool pool = {0};
        const char *text = "";
        for (uint64_t at = 0; at <= (seed % 100 ? seed % 6 : 200); at++)
            text = mf_format(&pool, "%s%s", text, pieces[mf_mix64(seed * 1000 + at) % MF_LENGTH(pieces)]);
        size_t size_bytes = 0;
        char *line = written(json_pack("[s]", text), &size_bytes);
        struct csv_parser parser;
        json_t *cells = json_array();
        csv_init(&parser, CSV_STRICT);
        assert_int_equal(csv_parse(&parser, line, size_bytes, keep_cell, NULL, cells), size_bytes);
        assert_int_equal(json_array_size(cells), 1);
        const char *cell = json_string_value(json_array_get(cells, 0));
        assert_string_equal(cell + (*cell == '\'' && strlen(cell) > strlen(text)), text);
        assert_null(strchr("=-\r", cell[strspn(cell, " \n")] ? cell[strspn(cell, " \n")] : ' '));
        csv_free(&parser);
        json_decref(cells);
        free(line);
        mf_free_pool(&pool);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formulas_are_guarded),
        cmocka_unit_test(numbers_and_dates_that_would_read_otherwise_are_guarded),
        cmocka_unit_test(other_text_is_left_alone),
        cmocka_unit_test(text_is_quoted_and_numbers_are_not),
        cmocka_unit_test(any_text_comes_back_with_at_most_an_apostrophe_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
