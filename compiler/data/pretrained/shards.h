/* A model's weights: in one safetensors file, or in the shards that an index lists. */
#ifndef MF_DATA_PRETRAINED_SHARDS_H
#define MF_DATA_PRETRAINED_SHARDS_H

#include "data/pretrained/hub.h"
#include "moonfuse/tensor.h"

/* Free the set even if these fail. */
bool mf_read_source_weights(mf_model_source *source, mf_tensors *tensors, mf_error *error);

/* The path is that of a safetensors file, of an index that lies beside its shards, or of a folder with
 * either. */
bool mf_read_weights_at(const char *path, mf_tensors *tensors, mf_error *error);

/* The shards' names, as the keys of a new object. */
struct json_t *mf_list_shards(const char *index_path, mf_error *error);

#endif
