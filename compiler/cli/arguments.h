/* The command line: parsing a verb's flags, and describing them. */
#ifndef MF_CLI_ARGUMENTS_H
#define MF_CLI_ARGUMENTS_H

#include "model/command.h"

/* `words` starts with the verb's name. Lists go in the pool, and text points into `words`. If help is asked
 * for, nothing else is checked. */
mf_status mf_parse_arguments(mf_arguments *arguments, const mf_verb *verb, int word_count, char **words,
                             mf_pool *pool, mf_error *error);

/* One line, such as "moonfuse run GRAPH --in FILE --out PATH [flags]". */
void mf_print_usage(const mf_verb *verb, FILE *out);

void mf_print_help(const mf_verb *verb, FILE *out);

#endif
