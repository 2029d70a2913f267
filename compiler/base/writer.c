#include "base/writer.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { INDENT = 4, COLUMNS = 110 }; /* as in Moonfuse's own source */

/* The best space to break at within `room`: late in the line, outside many brackets, and after a comma. */
static size_t find_break(const char *text, size_t room)
{
    /* In columns that the line may lose. A comma is worth a little less than a bracket, so that an outer
     * operator wins over an inner comma. */
    enum { BRACKET_COST = 16, COMMA_WORTH = 14 };
    size_t best = 0;
    long best_worth = 0;
    int brackets = 0;
    bool in_string = false;
    for (size_t at = 1; text[at] && (at <= room || best == 0); at++) {
        in_string ^= text[at] == '"'; /* mf_quoted leaves none inside */
        brackets += (strchr("([{", text[at]) != NULL) - (strchr(")]}", text[at]) != NULL);
        const long worth = (long)at - (long)BRACKET_COST * brackets + (text[at - 1] == ',' ? COMMA_WORTH : 0);
        if (text[at] == ' ' && !in_string && strchr(",;=+-*/", text[at - 1]) &&
            (best == 0 || worth >= best_worth)) {
            best = at;
            best_worth = worth;
        }
    }
    return best;
}

static void write_wrapped(const mf_writer *writer, const char *text)
{
    for (int indent = writer->depth * INDENT;; indent = (writer->depth + 2) * INDENT) {
        const size_t room = indent < COLUMNS / 2 ? (size_t)(COLUMNS - indent) : COLUMNS / 2;
        const size_t end = strnlen(text, room + 1) > room ? find_break(text, room) : 0;
        if (end == 0) {
            fprintf(writer->out, "%*s%s\n", indent, "", text);
            return;
        }
        fprintf(writer->out, "%*s%.*s\n", indent, "", (int)end, text);
        text += end + 1;
    }
}

void mf_line(mf_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_wrapped(writer, mf_format_list(writer->pool, format, arguments));
    va_end(arguments);
}

void mf_verbatim(mf_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(writer->out, "%*s%s\n", writer->depth * INDENT, "",
            mf_format_list(writer->pool, format, arguments));
    va_end(arguments);
}

void mf_blank_line(mf_writer *writer)
{
    fputc('\n', writer->out);
}

void mf_open_block(mf_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *head = mf_format_list(writer->pool, format, arguments);
    va_end(arguments);
    mf_line(writer, "%s%s{", head, head[0] ? " " : "");
    writer->depth++;
}

void mf_close_block(mf_writer *writer, const char *after)
{
    writer->depth--;
    mf_line(writer, "}%s", after);
}

const char *mf_quoted(mf_pool *pool, const char *text)
{
    char *quoted = mf_allocate(pool, 4 * strlen(text) + 3);
    char *end = quoted;
    *end++ = '"';
    for (; *text; text++) {
        const unsigned char byte = (unsigned char)*text;
        if (byte < ' ' || byte > '~' || strchr("\"\\?", byte)) /* two question marks start a trigraph */
            end += snprintf(end, sizeof "\\000", "\\%03o", byte);
        else
            *end++ = *text;
    }
    *end = '"';
    return quoted;
}

/* Only printable ASCII is kept, and a space separates any two characters that would end a comment, start one,
 * or start a trigraph. With no backslash, nothing can be spliced across lines either. */
const char *mf_commented(mf_pool *pool, const char *text)
{
    char *safe = mf_allocate(pool, 2 * strlen(text) + 1);
    for (char *end = safe; *text; text++) {
        const unsigned char byte = (unsigned char)*text;
        if ((byte & 0xC0) == 0x80) /* the rest of a UTF-8 character */
            continue;
        *end++ = (char)(byte < ' ' ? ' ' : byte > '~' || byte == '\\' ? '_' : byte);
        if (strncmp(text, "*/", 2) == 0 || strncmp(text, "/*", 2) == 0 || strncmp(text, "??", 2) == 0)
            *end++ = ' ';
    }
    return safe;
}

static const char *shortest(mf_pool *pool, double value, bool as_float)
{
    if (!isfinite(value))
        return isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY";
    char text[32];
    for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (as_float ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value)
            break;
    }
    return mf_format(pool, "%s%s%s", text, strpbrk(text, ".e") ? "" : ".0", as_float ? "f" : "");
}

const char *mf_float_literal(mf_pool *pool, double value)
{
    return shortest(pool, value, true);
}

const char *mf_double_literal(mf_pool *pool, double value)
{
    return shortest(pool, value, false);
}

const char *mf_listed(mf_pool *pool, const char *list, const char *item)
{
    return mf_format(pool, "%s%s%s", list, list[0] ? ", " : "", item);
}
