/* The weights of an export. Those of a quantised program are stored as its load-time part left them, which is
 * far smaller, and suits that program alone. */
#ifndef MOONFUSE_EXPORTED_H
#define MOONFUSE_EXPORTED_H

#include "moonfuse/runner.h"

#define MF_QUANTISED_KEY "moonfuse.quantised" /* in the metadata of such a file */

bool mf_is_quantised_program(const mf_program *program);

/* Adds to `file` what an export must store. If the program is quantised, mf_prepare_weights must have run. */
bool mf_share_exported_weights(mf_tensors *file, const mf_program *program, const mf_tensors *weights,
                               mf_error *error);

/* Reads such a file, if its header has the text `layout`. Free the set even if this fails. */
bool mf_read_exported_weights(mf_tensors *weights, const mf_program *program, const char *layout,
                              const char *path, mf_error *error);

#endif
