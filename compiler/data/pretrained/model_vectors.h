/* Word vectors from a pretrained model's embedding table. */
#ifndef MF_DATA_PRETRAINED_MODEL_VECTORS_H
#define MF_DATA_PRETRAINED_MODEL_VECTORS_H

#include "data/text/vectors.h"
#include "script/script.h"

/* Whether --vectors names a model, and not a file of vectors. */
bool mf_names_model(const char *path);

/* As mf_read_vectors. A word's vector is the mean of its pieces' rows in the model's table. */
bool mf_read_model_vectors(mf_script *script, mf_vectors *vectors, json_t *wanted, mf_error *error);

#endif
