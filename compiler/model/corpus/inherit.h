/* The options that a run takes over from the model that it starts from, whose weights mean little without
 * them. */
#ifndef MF_MODEL_CORPUS_INHERIT_H
#define MF_MODEL_CORPUS_INHERIT_H

#include "model/graph/open.h"
#include <jansson.h>

typedef struct {
    mf_definitions all;
    mf_definitions unusual; /* those that the script would set otherwise */
} mf_inheritance;

/* Adds the options of a model folder, or those that a file of weights records, as far as the script has them.
 * Those that the request defines, directly or through another recipe, are left out. The script is as
 * loaded from the request alone. */
bool mf_inherit_options(mf_inheritance *inherited, const char *start, const mf_script *script,
                        const mf_graph_request *request, mf_pool *pool, mf_error *error);

/* Sends a note of the unusual ones, except those that the data sets, which are the keys of `sized`. */
void mf_report_inheritance(const mf_inheritance *inherited, const char *start, const json_t *sized);

#endif
