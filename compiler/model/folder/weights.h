/* The weights of a trained model, as all that reads a model folder takes them. */
#ifndef MF_MODEL_FOLDER_WEIGHTS_H
#define MF_MODEL_FOLDER_WEIGHTS_H

#include "ir/graph/graph.h"
#include "moonfuse/tensor.h"

/* In the weights' metadata, if the code that trained them infers otherwise than their graph does. */
#define MF_EDITED_KEY "edited_code"

/* All that a graph declares, as a program that cannot run. It lives in the graph's pool. */
const mf_program *mf_outline_of(const mf_graph *graph);

/* NULL if the graph declares nothing of that name and role. */
const mf_buffer *mf_find_declared(const mf_graph *graph, const char *name, mf_role role);

/* Adds a copy of a tensor that is on the host. */
bool mf_add_copy(mf_tensors *weights, const mf_tensor *tensor, mf_error *error);

/* The first of the program's states that inference reads and the set lacks, or NULL. */
const mf_buffer *mf_missing_model_state(const mf_program *program, const mf_tensors *weights);

/* Adds the weights of the folder's best epoch. It fails if one that the program reads has a NaN. */
bool mf_read_best_weights(mf_tensors *weights, const char *folder, const mf_program *program,
                          mf_error *error);

/* Fails if one of the program's has a NaN. An infinity may be a mask's. */
bool mf_check_weights_are_numbers(const mf_tensors *weights, const mf_program *program, mf_error *error);

/* Fails if they have MF_EDITED_KEY, for a caller that would run them with the graph's own code. */
bool mf_check_unedited(const mf_tensors *weights, const char *folder, mf_error *error);

#endif
