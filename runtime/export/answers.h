/* An exported model with its task: text in, and out what `moonfuse predict` would print. It is a thin layer
 * over the export's own copy of libmoonfuse. Any number of threads may use one model, one at a time. */
#ifndef MOONFUSE_EXPORT_ANSWERS_H
#define MOONFUSE_EXPORT_ANSWERS_H

/* By their paths, so that users need only the export itself on their include path. */
#include "../include/moonfuse/error.h"

typedef struct mf_answerer mf_answerer;

/* Each export gives these its own names, in its own header. */
struct mf_program;
mf_answerer *mf_open_answerer(const struct mf_program *program, const char *layout, const char *folder,
                              int threads, mf_error *error);
void mf_close_answerer(mf_answerer *model);
char *mf_answer_text(mf_answerer *model, const char *text, mf_error *error);

#endif
