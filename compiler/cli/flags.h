/* The command line: parsing a verb's flags into the library's options, and describing them. */
#ifndef MF_CLI_FLAGS_H
#define MF_CLI_FLAGS_H

#include "moonfuse.h"
#include "moonfuse/error.h"

/* Starts as {0}. */
typedef struct {
    const char *operands[2]; /* GRAPH, or DIR and FILE; NULL if left out */
    const char **options;    /* the flags, as the library takes them: "NAME" or "NAME=VALUE", and then NULL */
    int option_count;
    bool wants_help;

    char *text; /* private: what the options point into */
} mf_command_line;

/* Each verb's file defines one, and main.c lists them. */
typedef struct {
    const char *name;
    const char *operands; /* such as "DIR [FILE]", from which their number follows */
    const char *summary;  /* one line, with no full stop */
    const char *required; /* flags, such as "in out", or NULL */
    const char *optional; /* likewise, apart from those that every verb takes */
    bool (*run)(mf_command_line *line, moonfuse_error *error);
} mf_verb;

/* The flags of `train` that `gen` takes too. */
#define MF_COURSE_FLAGS                                                                                   \
    "dev ids dev-ids columns labels negative vectors vector-words pretrained init encoder freeze epochs " \
    "patience batch"

/* `words` starts with the verb's name. The library checks the flags' values, and this all the rest, unless
 * help is asked for. Free the line even if this fails. */
bool mf_parse_command_line(mf_command_line *line, const mf_verb *verb, int word_count, char **words,
                           mf_error *error);
void mf_free_command_line(mf_command_line *line);

/* Removes a flag from the options, and returns the last one as it stood there, or NULL. */
const char *mf_take_option(mf_command_line *line, const char *name);

/* The same, for its value alone. */
const char *mf_take_value(mf_command_line *line, const char *name);

/* Adds one more, for which there is always room. */
void mf_add_option(mf_command_line *line, const char *option);

/* One line, such as "moonfuse run GRAPH --in FILE --out PATH [flags]". */
void mf_print_usage(const mf_verb *verb, FILE *out);

void mf_print_help(const mf_verb *verb, FILE *out);

#endif
