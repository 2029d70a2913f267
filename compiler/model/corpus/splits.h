/* Which examples are trained on, and which are scored. */
#ifndef MF_MODEL_CORPUS_SPLITS_H
#define MF_MODEL_CORPUS_SPLITS_H

#include "model/corpus/corpus.h"

/* Fills in the training and development records of a corpus whose task is open. */
bool mf_read_splits(mf_corpus *corpus, mf_error *error);

/* The numbers from 0 to count - 1, with those to hold out last. The caller frees them. */
int64_t *mf_hold_out(int64_t count, const mf_corpus *corpus, int64_t *held_count, mf_error *error);

#endif
