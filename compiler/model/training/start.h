/* The weights that a run starts from. */
#ifndef MF_MODEL_TRAINING_START_H
#define MF_MODEL_TRAINING_START_H

#include "model/corpus/corpus.h"

/* Draws the graph's weights from the seed, then overwrites them from --pretrained, --vectors and --init.
 * Returns an object, which the caller releases, with a hash of what each of those flags gave; or NULL. */
json_t *mf_start_weights(mf_tensors *weights, const mf_corpus *corpus, mf_error *error);

/* Copies a graph's parameters, and the states that inference reads, from corpus->start, whose tables may have
 * fewer rows. */
bool mf_take_weights(mf_tensors *weights, const mf_graph *graph, const mf_corpus *corpus, bool may_lack,
                     mf_error *error);

#endif
