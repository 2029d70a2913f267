/* The options that a run takes over from the model that it starts from, whose weights mean little without
 * them. */
#ifndef MF_MODEL_CORPUS_INHERIT_H
#define MF_MODEL_CORPUS_INHERIT_H

#include <jansson.h>

#include "model/command.h"

typedef struct {
    mf_definitions all;
    mf_definitions unusual; /* those that the script would set otherwise */
} mf_inheritance;

/* Adds the options of a model folder, or those that a file of weights records, as far as the script has them.
 * Those that -D sets, directly or through another recipe, are left out. The script is as loaded with -D
 * alone. */
bool mf_inherit_options(mf_inheritance *inherited, const char *start, const mf_script *script,
                        const mf_arguments *arguments, mf_pool *pool, mf_error *error);

/* Tells the user of the unusual ones, but for those that the data sets: the keys of `sized`. */
void mf_note_inheritance(const mf_inheritance *inherited, const char *start, const json_t *sized);

#endif
