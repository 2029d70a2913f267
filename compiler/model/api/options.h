/* Reads a caller's list of options, each "NAME" or "NAME=VALUE", into the requests of the layers below. */
#ifndef MF_MODEL_API_OPTIONS_H
#define MF_MODEL_API_OPTIONS_H

#include <stddef.h>

#include "model/graph/programs.h"

/* What an option's field is. */
typedef enum {
    MF_SWITCH_OPTION, /* a bool */
    MF_TEXT_OPTION,   /* a string. The last one given wins, as with all but a list */
    MF_LIST_OPTION,   /* mf_words */
    MF_NUMBER_OPTION, /* an int64_t */
    MF_REAL_OPTION,   /* a double */
} mf_option_kind;

/* A table of these ends with a NULL name. */
typedef struct {
    const char *name;
    mf_option_kind kind;
    size_t offset;       /* of its field */
    int64_t least, most; /* of a number */
    const char *choices; /* of a text, with | between them; NULL allows any */
    size_t given_offset; /* if not 0, that of a bool which is set when the option is given */
} mf_option;

/* A table, and the struct that its offsets are in. A list of these ends with a NULL table. */
typedef struct {
    const mf_option *table;
    void *fields;
} mf_option_group;

extern const mf_option mf_freeze_options[]; /* of an mf_graph_request */

/* An option that none of the groups has is an error. Strings are copied into the pool. */
bool mf_read_options(const char *const *options, const mf_option_group *groups, mf_pool *pool,
                     mf_error *error);

/* The same for work on a graph, which also takes "define" and the options that say how it is compiled and
 * run. It fills in the defaults of those. */
mf_outcome mf_read_graph_options(const char *const *options, const mf_option_group *groups,
                                 mf_graph_request *graph, mf_execution *execution, mf_pool *pool,
                                 mf_error *error);

#endif
