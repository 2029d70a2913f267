/* Reads GloVe, word2vec and fastText text, word2vec binary, and SENNA's pair of files. */
#include "data/text/vectors.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "data/text/lines.h"
#include "data/text/tokenize.h"
#include "moonfuse/files.h"

enum {
    MAX_WORD_BYTES =
        4096,          /* a round figure far past any word, so that a file of another kind is refused soon */
    SNIFF_BYTES = 256, /* enough to hold a printed number, which tells text from binary */
};

typedef struct {
    const char *text;
    size_t size_bytes;
} slice;

static bool is_one_token(slice word)
{
    mf_token token = {0};
    return mf_next_token(word.text, word.size_bytes, &token) && token.start.byte == 0 &&
           token.end.byte == word.size_bytes;
}

static struct mf_vector *add_row(mf_vectors *vectors, const char *word)
{
    if (!vectors->items ||
        (vectors->count & (vectors->count + 1)) == 0) { /* room doubles at 0, 1, 3, 7 and so on */
        struct mf_vector *items = realloc(vectors->items, (size_t)(2 * vectors->count + 1) * sizeof *items);
        if (!items)
            return NULL;
        vectors->items = items;
    }
    float *values = malloc((size_t)vectors->width * sizeof *values);
    if (!values)
        return NULL;
    json_object_set_new(vectors->rows, word, json_integer(vectors->count));
    vectors->items[vectors->count] = (struct mf_vector){.values = values};
    return &vectors->items[vectors->count++];
}

/* Sets where a word's values go, or NULL if they are not needed. Of the spellings that fold alike, the one
 * in lower case wins, and otherwise the first. */
static bool place_word(mf_vectors *vectors, const json_t *wanted, slice word, float **values, mf_error *error)
{
    *values = NULL;
    char *folded = mf_fold_word(word.text, word.size_bytes);
    if (!folded)
        return true; /* word2vec cuts long words, at times within a character */
    const json_t *row = json_object_get(vectors->rows, folded);
    const bool exact = strlen(folded) == word.size_bytes && memcmp(folded, word.text, word.size_bytes) == 0;
    const bool is_wanted = json_object_get(wanted, folded) != NULL;
    const bool is_spare =
        !row && !is_wanted && vectors->spare_count < vectors->spare_limit && is_one_token(word);
    struct mf_vector *vector = row ? &vectors->items[json_integer_value(row)] : NULL;
    const bool keep = vector ? exact && !vector->exact : is_wanted || is_spare;
    if (keep && !vector)
        vector = add_row(vectors, folded);
    free(folded);
    if (!keep)
        return true;
    if (!vector)
        return mf_fail(error, "out of memory");
    vectors->spare_count += is_spare;
    vector->exact = exact;
    *values = vector->values;
    return true;
}

bool mf_place_word(mf_vectors *vectors, const json_t *wanted, const char *word, float **values,
                   mf_error *error)
{
    return place_word(vectors, wanted, (slice){word, strlen(word)}, values, error);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* Takes the last field off a line. It is empty if there is none. */
static slice take_last(slice *line)
{
    while (line->size_bytes > 0 && is_blank(line->text[line->size_bytes - 1]))
        line->size_bytes--;
    const size_t end = line->size_bytes;
    while (line->size_bytes > 0 && !is_blank(line->text[line->size_bytes - 1]))
        line->size_bytes--;
    return (slice){line->text + line->size_bytes, end - line->size_bytes};
}

/* The whole line, since a phrase's vector is not that of its last word. */
static slice trimmed_line(const mf_lines *lines)
{
    slice line = {lines->text, lines->size_bytes};
    while (line.size_bytes > 0 && is_blank(line.text[0]))
        line = (slice){line.text + 1, line.size_bytes - 1};
    while (line.size_bytes > 0 && is_blank(line.text[line.size_bytes - 1]))
        line.size_bytes--;
    return line;
}

static int64_t count_fields(slice line)
{
    int64_t count = 0;
    while (take_last(&line).size_bytes > 0)
        count++;
    return count;
}

static bool parse_number(slice field, float *value)
{
    char text[64], *end = NULL;
    if (field.size_bytes == 0 || field.size_bytes >= sizeof text)
        return false;
    memcpy(text, field.text, field.size_bytes);
    text[field.size_bytes] = '\0';
    *value = strtof(text, &end);
    return !*end && isfinite(*value);
}

static bool set_width(mf_vectors *vectors, int64_t width, mf_error *error)
{
    vectors->width = width;
    return (width >= 1 && width <= MF_MAX_VECTOR_WIDTH) ||
           mf_fail(error, "expected a word and from 1 to %d numbers, with spaces between",
                   MF_MAX_VECTOR_WIDTH);
}

/* `word` has no text if the line starts with it. Values are counted from the end, since a few of GloVe's
 * words hold spaces. Only those that are kept are parsed. */
static bool read_text_row(mf_vectors *vectors, const json_t *wanted, slice word, slice line, mf_error *error)
{
    const int64_t numbers = count_fields(line) - (word.text ? 0 : 1);
    if (!vectors->width && !set_width(vectors, numbers, error))
        return false;
    slice rest = line;
    for (int64_t at = 0; at < vectors->width; at++)
        take_last(&rest);
    const slice before = take_last(&rest);
    float *values = NULL, extra = 0;
    if (numbers < vectors->width || (numbers > vectors->width && (word.text || parse_number(before, &extra))))
        return mf_fail(error, "the line has %" PRId64 " values, where %" PRId64 " are expected", numbers,
                       vectors->width);
    if (numbers == vectors->width && !place_word(vectors, wanted, word.text ? word : before, &values, error))
        return false;
    for (int64_t at = vectors->width - 1; values && at >= 0; at--) {
        const slice field = take_last(&line);
        if (!parse_number(field, &values[at]))
            return mf_fail(error, "\"%.*s\" is not a finite number",
                           field.size_bytes < 40 ? (int)field.size_bytes : 40, field.text);
    }
    return true;
}

static bool read_filled_line(mf_lines *lines, mf_error *error)
{
    while (mf_read_line(lines, error))
        if (!lines->text ||
            count_fields((slice){lines->text, lines->size_bytes < 99 ? lines->size_bytes : 99}))
            return true;
    return false;
}

/* word2vec's and fastText's first line: the number of words, and the width. */
static bool parse_header(slice line, int64_t *count, int64_t *width)
{
    char text[48], *middle = NULL, *end = NULL;
    if (line.size_bytes >= sizeof text)
        return false;
    memcpy(text, line.text, line.size_bytes);
    text[line.size_bytes] = '\0';
    *count = strtoll(text, &middle, 10);
    *width = strtoll(middle, &end, 10);
    return middle > text && end > middle && end[strspn(end, " \t\r\n")] == '\0';
}

/* `words` is NULL unless they have a file of their own. */
static bool read_text(mf_vectors *vectors, const json_t *wanted, mf_lines *lines, mf_lines *words,
                      mf_error *error)
{
    int64_t rows = 0, promised = -1, count = 0, width = 0;
    while (read_filled_line(lines, error)) {
        const slice line = {lines->text, lines->size_bytes};
        if (words && !read_filled_line(words, error))
            return false;
        if (words && !words->text != !line.text)
            return mf_fail(error, "%s and %s differ in their number of lines", words->name, lines->name);
        if (!line.text)
            return promised < 0 || promised == rows ||
                   mf_fail(error, "%s: its first line promises %" PRId64 " words, but it has %" PRId64,
                           lines->name, promised, rows);
        const slice word = words ? trimmed_line(words) : (slice){0};
        const bool is_header = !words && !vectors->width && parse_header(line, &count, &width);
        if (is_header ? !set_width(vectors, width, error)
                      : !read_text_row(vectors, wanted, word, line, error))
            return mf_fail_in(error, "%s:%" PRId64, lines->name, lines->number);
        promised = is_header ? count : promised;
        rows += !is_header;
    }
    return false;
}

static bool read_text_files(mf_vectors *vectors, const json_t *wanted, const char *path,
                            const char *words_path, mf_error *error)
{
    mf_lines lines, words;
    if (!mf_open_lines(&lines, path, error))
        return false;
    const bool opened = !words_path || mf_open_lines(&words, words_path, error);
    const bool ok = opened && read_text(vectors, wanted, &lines, words_path ? &words : NULL, error);
    if (words_path && opened)
        mf_close_lines(&words);
    mf_close_lines(&lines);
    return ok;
}

/* A word, a space, the floats, and in some files a line feed. */
static bool read_binary_row(mf_vectors *vectors, const json_t *wanted, gzFile file, float *row,
                            mf_error *error)
{
    char word[MAX_WORD_BYTES];
    size_t size_bytes = 0;
    for (int byte; (byte = gzgetc(file)) != EOF && byte != ' ' && size_bytes < sizeof word;)
        if (byte != '\n')
            word[size_bytes++] = (char)byte;
    if (size_bytes == sizeof word ||
        gzfread(row, sizeof *row, (size_t)vectors->width, file) != (size_t)vectors->width)
        return mf_fail(error, "the file is cut short or damaged");
    float *values = NULL;
    if (!place_word(vectors, wanted, (slice){word, size_bytes}, &values, error))
        return false;
    for (int64_t at = 0; values && at < vectors->width; at++)
        if (!isfinite(values[at] = row[at]))
            return mf_fail(error, "a value is not finite");
    return true;
}

static bool read_binary(mf_vectors *vectors, const json_t *wanted, gzFile file, int64_t count,
                        mf_error *error)
{
    float row[MF_MAX_VECTOR_WIDTH];
    for (int64_t at = 1; at <= count; at++)
        if (!read_binary_row(vectors, wanted, file, row, error))
            return mf_fail_in(error, "%s: word %" PRId64 " of %" PRId64, vectors->path, at, count);
    int extra = ' ', problem = Z_OK;
    while (extra != EOF && isspace(extra))
        extra = gzgetc(file);
    gzerror(file, &problem);
    if (problem != Z_OK)
        return mf_fail(error, "%s: the file is cut short or damaged", vectors->path);
    return extra == EOF ||
           mf_fail(error, "%s goes on after the %" PRId64 " words that its first line promises",
                   vectors->path, count);
}

/* Text and binary share a header. They differ in what follows the first word: text has a printed number.
 * If it is binary, the file is left after the header. */
static bool is_binary(gzFile file, int64_t *count, int64_t *width)
{
    char start[SNIFF_BYTES + 1] = "";
    const size_t size_bytes = gzfread(start, 1, SNIFF_BYTES, file), header_bytes = strcspn(start, "\n");
    const char *values = start + header_bytes + strcspn(start + header_bytes, " \t");
    if (!*values || !parse_header((slice){start, header_bytes}, count, width))
        return false;
    const size_t printed_bytes = strspn(values, "0123456789+-.eE \t");
    const bool printed =
        values + printed_bytes == start + size_bytes ||
        ((values[printed_bytes] == '\n' || values[printed_bytes] == '\r') && printed_bytes > 1 &&
         count_fields((slice){values, printed_bytes}) >= (*width > 1 ? 2 : 1));
    return !printed && gzseek(file, (z_off_t)header_bytes + 1, SEEK_SET) >= 0;
}

static bool read_file(mf_vectors *vectors, const json_t *wanted, mf_error *error)
{
    struct stat status; /* a pipe cannot be read twice, so it is taken for text */
    gzFile file =
        stat(vectors->path, &status) == 0 && S_ISREG(status.st_mode) ? gzopen(vectors->path, "rbe") : NULL;
    int64_t count = 0, width = 0;
    const bool ok = file && is_binary(file, &count, &width)
                        ? (set_width(vectors, width, error) || mf_fail_in(error, "%s:1", vectors->path)) &&
                              read_binary(vectors, wanted, file, count, error)
                        : read_text_files(vectors, wanted, vectors->path, NULL, error);
    if (file)
        gzclose(file);
    return ok;
}

bool mf_read_vectors(mf_vectors *vectors, const json_t *wanted, mf_error *error)
{
    const char *path = vectors->path;
    if (!vectors->rows)
        vectors->rows = json_object();
    const bool ok = mf_is_folder(path)
                        ? read_text_files(vectors, wanted, mf_join_path(path, "embeddings.txt").text,
                                          mf_join_path(path, "words.lst").text, error)
                        : read_file(vectors, wanted, error);
    return ok && (vectors->count > vectors->spare_count ||
                  mf_fail(error, "%s has a vector for none of the corpus's words", path));
}

void mf_free_vectors(mf_vectors *vectors)
{
    for (int64_t row = 0; row < vectors->count; row++)
        free(vectors->items[row].values);
    free(vectors->items);
    json_decref(vectors->rows);
    vectors->items = NULL;
    vectors->rows = NULL;
    vectors->width = vectors->count = vectors->spare_count = 0;
}

const float *mf_find_vector(const mf_vectors *vectors, const char *word)
{
    const json_t *row = word ? json_object_get(vectors->rows, word) : NULL;
    return row ? vectors->items[json_integer_value(row)].values : NULL;
}

bool mf_copy_vectors(const mf_vectors *vectors, const json_t *words, mf_tensor *table, mf_error *error)
{
    if (table->dtype != MF_FLOAT || table->shape.rank != 2 || table->shape.axes[1] != vectors->width ||
        table->shape.axes[0] < (int64_t)json_array_size(words))
        return mf_fail(error, "\"%s\" is %s, which does not fit %zu vectors of width %" PRId64 " from %s",
                       table->name, mf_type_text(&(mf_counts){0}, table->dtype, &table->shape).text,
                       json_array_size(words), vectors->width, vectors->path);
    for (size_t row = 0; row < json_array_size(words); row++) {
        const float *values = mf_find_vector(vectors, json_string_value(json_array_get(words, row)));
        if (values)
            memcpy((float *)table->data + row * (size_t)vectors->width, values,
                   (size_t)vectors->width * sizeof *values);
    }
    return true;
}
