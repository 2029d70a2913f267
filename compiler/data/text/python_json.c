#include "data/text/python_json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { ESCAPE_BYTES = 6, HIGH_HALF = 0xD800, LOW_HALF = 0xDC00, HALF_MASK = 0xFC00 };
enum { LONGEST_PIECE = 2 * ESCAPE_BYTES }; /* a surrogate pair */

/* Of an escape such as \u00e9, or -1. */
static long escaped_unit(const char *at)
{
    char digits[5] = {0};
    if (strncmp(at, "\\u", 2) != 0 || strnlen(at, ESCAPE_BYTES) < ESCAPE_BYTES)
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/* Each copy_ function takes one piece of the text, and returns the end of what it wrote. */

static char *copy_escape(mf_json_filter *filter, char *out)
{
    const char *at = filter->at;
    const long unit = escaped_unit(at), half = unit & HALF_MASK;
    const bool is_pair = half == HIGH_HALF && (escaped_unit(at + ESCAPE_BYTES) & HALF_MASK) == LOW_HALF;
    const size_t size_bytes = is_pair ? 2 * ESCAPE_BYTES : unit >= 0 ? ESCAPE_BYTES : strnlen(at, 2);
    const bool is_alone = !is_pair && (half == HIGH_HALF || half == LOW_HALF);
    filter->at += size_bytes;
    return mempcpy(out, unit == 0 ? "\\u0020" : is_alone ? "\\uFFFD" : at, size_bytes);
}

static bool is_huge_integer(const char *start, const char *end)
{
    char *stop = NULL;
    errno = 0;
    (void)strtoll(start, &stop, 10);
    return errno == ERANGE && stop == end;
}

/* A number may be longer than any buffer, so it goes a byte at a time. */
static char *copy_byte_of_number(mf_json_filter *filter, char *out)
{
    if (!filter->number_end || filter->at >= filter->number_end) {
        filter->number_end = filter->at + strspn(filter->at, "-+.0123456789eE");
        filter->in_huge_integer = is_huge_integer(filter->at, filter->number_end);
        if (filter->in_huge_integer)
            *out++ = '"';
    }
    *out++ = *filter->at++;
    if (filter->in_huge_integer && filter->at == filter->number_end)
        *out++ = '"';
    return out;
}

static char *copy_outside_strings(mf_json_filter *filter, char *out)
{
    static const char *const not_finite[] = {"NaN", "Infinity", "-Infinity"};
    const char byte = *filter->at;
    for (size_t kind = 0; kind < sizeof not_finite / sizeof *not_finite; kind++)
        if (byte == not_finite[kind][0] &&
            strncmp(filter->at, not_finite[kind], strlen(not_finite[kind])) == 0) {
            filter->at += strlen(not_finite[kind]);
            return mempcpy(out, "null", strlen("null"));
        }
    if (byte == '-' || (byte >= '0' && byte <= '9'))
        return copy_byte_of_number(filter, out);
    *out = *filter->at++;
    return out + 1;
}

size_t mf_filter_json(mf_json_filter *filter, char *out, size_t room)
{
    char *next = out;
    for (bool has_closed = false;
         !has_closed && filter->at < filter->end && next + LONGEST_PIECE <= out + room;) {
        const char byte = *filter->at;
        filter->in_string ^= byte == '"';
        has_closed = byte == '}' && !filter->in_string;
        if (!filter->in_string)
            next = copy_outside_strings(filter, next);
        else if (byte == '\\')
            next = copy_escape(filter, next);
        else
            *next++ = *filter->at++;
    }
    return (size_t)(next - out);
}
