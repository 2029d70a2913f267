/* Python writes some values that Jansson refuses, and one in a field that nobody reads must not cost its
 * line. So Jansson reads through this filter. It gives null for NaN and the infinities, a string for an
 * integer past 64 bits, a space for an escaped NUL, and U+FFFD for half of a surrogate pair. */
#ifndef MF_DATA_TEXT_PYTHON_JSON_H
#define MF_DATA_TEXT_PYTHON_JSON_H

#include <stdbool.h>
#include <stddef.h>

/* The caller fills in `at` and `end`, and leaves the rest 0. A NUL must follow the text. */
typedef struct {
    const char *at, *end;   /* what is still to be read */
    const char *number_end; /* of the last number that was met */
    bool in_string, in_huge_integer;
} mf_json_filter;

/* Copies some more of the text, and returns the size of the copy, which is 0 at the end. It stops after each
 * closing brace, so when a parser has finished an object, `at` is just past that object. `room` is at
 * least 16. */
size_t mf_filter_json(mf_json_filter *filter, char *out, size_t room);

#endif
