/* `train_mask`, `dev_mask` and `test_mask`, which say what belongs to each split of a file. */
#ifndef MF_MODEL_CORPUS_SPLIT_MASKS_H
#define MF_MODEL_CORPUS_SPLIT_MASKS_H

#include "moonfuse/dataset.h"

#define MF_SPLIT_MASK "mask"

/* Refuses a split whose mask chooses nothing, and one that would be both trained on and scored. The file
 * must have that split's mask. */
bool mf_check_split_masks(const mf_tensors *file, const char *split, mf_error *error);

/* The numbers of the examples that a mask chooses, which the caller frees. NULL if it does not have a 0 or a
 * 1 for each example. */
int64_t *mf_list_masked_examples(const mf_tensor *mask, const mf_dataset *dataset, int64_t *count,
                                 mf_error *error);

#endif
