/* Hashes of data and weights, by which a resumed run, or another rank, knows that it has the same ones. Model
 * folders record them, so they must never change. */
#ifndef MF_MODEL_CORPUS_HASHES_H
#define MF_MODEL_CORPUS_HASHES_H

#include "model/corpus/corpus.h"

/* The tensors must be on the host. */
uint64_t mf_hash_tensor(const mf_tensor *tensor);
uint64_t mf_hash_tensors(uint64_t hash, const mf_tensors *tensors);

/* Of the data, and of what the task made of it. */
uint64_t mf_hash_corpus(const mf_corpus *corpus);

#endif
