/* The data of a graph with no task: a safetensors file of its inputs, scored by their loss. */
#ifndef MF_MODEL_CORPUS_TENSOR_DATA_H
#define MF_MODEL_CORPUS_TENSOR_DATA_H

#include <jansson.h>

#include "moonfuse/runner.h"

/* mf_read_dataset, with a reason for someone who gave a corpus of text to a graph with no task. */
bool mf_read_tensor_data(mf_dataset *dataset, const char *path, const mf_program *const *programs,
                         int program_count, mf_error *error);

/* The scores, from a program that evaluates. The caller releases them. */
json_t *mf_score_loss(mf_runner *runner, mf_selection examples, int64_t batch_size, mf_error *error);

#endif
