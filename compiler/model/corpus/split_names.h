/* The names of a split's tensors in a file, such as `val_mask`. */
#ifndef MF_MODEL_CORPUS_SPLIT_NAMES_H
#define MF_MODEL_CORPUS_SPLIT_NAMES_H

#include "moonfuse/tensor.h"

/* The version of `name` for "train", "dev" or "test", or NULL. With no split, that of any. */
const mf_tensor *mf_find_version(const mf_tensors *file, const char *name, const char *split);

/* Fails because the file has a version of `name` only for other splits. */
bool mf_fail_for_version(const mf_tensors *file, const char *name, const char *split, mf_error *error);

#endif
