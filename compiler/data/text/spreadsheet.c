/* A spreadsheet reads each cell of a CSV file as if it were typed, in quotes or not: "=1+1" is run, "007"
 * becomes 7 and "3-4" a date. An apostrophe before such text keeps it text.
 *
 * What counts as a number or a date depends on the program and its language. So the test here is wider than
 * any one's grammar: a digit, with nothing around it but the signs and words that numbers and dates have. */
#include "data/text/spreadsheet.h"

#include <csv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/pool.h"
#include "base/terminal.h"
#include "data/text/json.h"

enum { LONGEST_PLAIN_NUMBER = 11 }; /* Excel shows a longer one as 1.23457E+11, and saves it so */
enum { SHORTEST_ABBREVIATION = 3 }; /* of a month or a day, as in "Jan" */

/* In these lists each word has a space on either side. */
static const char calendar_words[] =
    " january february march april may june july august september october november december"
    " monday tuesday wednesday thursday friday saturday sunday"
    " januar februar märz mrz mai juni juli oktober dezember"
    " janvier février mars avril juin juillet août septembre octobre novembre décembre"
    " enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre ";
static const char units_of_time[] = " am pm 年 月 日 時 时 分 秒 년 월 일 ";
static const char constants[] =
    " true false wahr falsch vrai faux verdadero falso #n/a #name? #null! #num! #ref! #value! #div/0! ";

/* `word` may be only the start of a listed one, unless `is_whole`. */
static bool lists(const char *list, const char *word, size_t size_bytes, bool is_whole)
{
    for (const char *space = list; space[1]; space = strchr(space + 1, ' ')) {
        const size_t listed_bytes = strcspn(space + 1, " ");
        if ((is_whole ? listed_bytes == size_bytes : listed_bytes >= size_bytes) &&
            memcmp(space + 1, word, size_bytes) == 0)
            return true;
    }
    return false;
}

typedef enum { END, BLANK, DIGIT, LETTER, SIGN, OTHER } character_kind;

static character_kind kind_of(int32_t code)
{
    const char *category = utf8proc_category_string(code);
    if (code == 0)
        return END;
    if (category[0] == 'Z' || strcmp(category, "Cc") == 0)
        return BLANK;
    if (category[0] == 'L')
        return LETTER;
    if (strcmp(category, "Nd") == 0)
        return DIGIT;
    return strcmp(category, "Sc") == 0 || (code < 0x80 && strchr(".,:/+-%()'", code)) ? SIGN : OTHER;
}

/* Characters of one kind. */
typedef struct {
    const char *start, *end;
    character_kind kind;
} run;

static run run_at(const char *text)
{
    run found = {text, text, END};
    int32_t code = 0;
    for (utf8proc_ssize_t width = 0; (width = utf8proc_iterate((const uint8_t *)found.end, -1, &code)) > 0 &&
                                     code != 0 && (found.end == text || kind_of(code) == found.kind);
         found.end += width)
        found.kind = kind_of(code);
    return found;
}

/* A single letter counts only where it stands in 1e5, 2020-01-02T03:04Z or "5 p", and so not in "a1". */
static bool is_part_of_value(run word, character_kind before, bool follows_digits)
{
    const size_t size_bytes = (size_t)(word.end - word.start);
    if (size_bytes >= SHORTEST_ABBREVIATION && lists(calendar_words, word.start, size_bytes, false))
        return true;
    if (size_bytes > 1 || !follows_digits)
        return follows_digits && lists(units_of_time, word.start, size_bytes, true);
    const character_kind after = run_at(word.end).kind;
    if (strchr("et", *word.start))
        return after != END;
    return after == END &&
           (*word.start == 'z' ? before == DIGIT : before == BLANK && strchr("ap", *word.start));
}

static bool looks_like_value(const char *text)
{
    bool has_digits = false;
    character_kind before = END;
    for (run part = run_at(text); part.kind != END; before = part.kind, part = run_at(part.end)) {
        if (part.kind == OTHER || (part.kind == LETTER && !is_part_of_value(part, before, has_digits)))
            return false;
        has_digits |= part.kind == DIGIT;
    }
    return has_digits;
}

static bool is_constant(const char *text)
{
    size_t size_bytes = strlen(text);
    while (size_bytes > 0 && text[size_bytes - 1] == ' ')
        size_bytes--;
    return lists(constants, text, size_bytes, true);
}

static bool folded_text_is_altered(const char *text)
{
    const run first = run_at(text);
    const char *start = first.kind == BLANK ? first.end : text;
    return text + strcspn(text, "\t\r") < start || (*start && strchr("=+-@", *start)) || is_constant(start) ||
           looks_like_value(start);
}

static bool is_plain_number(const char *text, size_t size_bytes)
{
    size_t digits = 0;
    while (digits < size_bytes && text[digits] >= '0' && text[digits] <= '9')
        digits++;
    return digits == size_bytes && digits <= LONGEST_PLAIN_NUMBER && (digits < 2 || text[0] != '0');
}

/* A spreadsheet drops a NUL, and some read the minus sign as a hyphen. */
static int32_t as_read(int32_t code, void *unused)
{
    enum { MINUS_SIGN = 0x2212, ZERO_WIDTH_SPACE = 0x200B };
    (void)unused;
    return code == 0 ? ZERO_WIDTH_SPACE : code == MINUS_SIGN ? '-' : code;
}

bool mf_spreadsheet_alters(const char *text, size_t size_bytes)
{
    enum { BYTES_EXAMINED = 256 }; /* no value is longer, and folding can take more than linear time */
    if (is_plain_number(text, size_bytes))
        return false;
    size_t examined = size_bytes < BYTES_EXAMINED ? size_bytes : BYTES_EXAMINED;
    while (examined > 0 && examined < size_bytes && (text[examined] & 0xC0) == 0x80)
        examined--;
    uint8_t *folded = NULL; /* in lower case, with full-width forms made plain and invisible ones gone */
    if (utf8proc_map_custom((const uint8_t *)text, (utf8proc_ssize_t)examined, &folded,
                            UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE, as_read,
                            NULL) < 0)
        return true;
    const run first = run_at((const char *)folded);
    const bool may_hide_formula = examined < size_bytes && first.kind <= BLANK && !*first.end;
    const bool is_altered = may_hide_formula || folded_text_is_altered((const char *)folded);
    free(folded);
    return is_altered;
}

/* Text that looks guarded already gets another apostrophe, so that no two texts are written alike. */
static void write_text(const char *text, size_t size_bytes, FILE *out)
{
    const size_t apostrophes = strspn(text, "'");
    if (!mf_spreadsheet_alters(text + apostrophes, size_bytes - apostrophes)) {
        csv_fwrite(out, text, size_bytes);
        return;
    }
    mf_pool pool = {0};
    char *guarded = MF_NEW(&pool, char, size_bytes + 1);
    guarded[0] = '\'';
    memcpy(guarded + 1, text, size_bytes);
    csv_fwrite(out, guarded, size_bytes + 1);
    mf_free_pool(&pool);
}

bool mf_is_csv_row(const json_t *row, size_t width)
{
    for (size_t at = 0; at < json_array_size(row); at++)
        if (!json_is_string(json_array_get(row, at)) && !json_is_number(json_array_get(row, at)))
            return false;
    return json_is_array(row) && json_array_size(row) == width;
}

static void write_cells(const json_t *row, FILE *out)
{
    for (size_t at = 0; at < json_array_size(row); at++) {
        const json_t *cell = json_array_get(row, at);
        if (at > 0)
            fputc(',', out);
        if (json_is_number(cell))
            json_dumpf(cell, out, MF_JSON_TIDY | JSON_ENCODE_ANY);
        else
            write_text(json_string_value(cell), json_string_length(cell), out);
    }
    fputc('\n', out);
}

void mf_write_csv_row(const json_t *row, FILE *out)
{
    mf_pool pool = {0};
    mf_text text;
    write_cells(row, mf_start_text(&text));
    const char *line = mf_finish_text(&pool, &text);
    if (isatty(fileno(out)))
        mf_print_masked(out, line, text.size_bytes);
    else
        fwrite(line, 1, text.size_bytes, out);
    mf_free_pool(&pool);
}

void mf_write_csv_header(const json_t *row, FILE *out)
{
    fputs("\xEF\xBB\xBF", out); /* without a byte order mark, Excel assumes a legacy code page */
    mf_write_csv_row(row, out);
}
