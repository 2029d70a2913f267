/* The data of a graph with no task: a safetensors file of its inputs.
 *
 * A row is an example, unless the file is taken whole, as a graph of nodes and edges must be. One file may
 * hold several splits: `train_mask` is then the input `mask` of training, and `test_mask` that of testing.
 * If the graph has no such input, those masks choose the examples. */
#ifndef MF_MODEL_CORPUS_TENSOR_DATA_H
#define MF_MODEL_CORPUS_TENSOR_DATA_H

#include "moonfuse/dataset.h"
#include "script/script.h"

typedef struct {
    const mf_script *script;
    const char *path;
    const char *split; /* "train", "dev" or "test" */
    const mf_program *const *programs;
    int program_count;
    bool sets_batch;   /* the user chose a batch size, which a whole file cannot obey */
    bool sets_split;   /* the user chose the split, so its versions win over plain names */
    bool only_answers; /* nothing is trained or scored */
} mf_tensor_request;

/* How a file is divided, by versions of its inputs or by masks. */
typedef struct {
    bool is_split; /* it is divided, and the split that was asked for was read */
    bool has_dev;  /* it has a development split too */
} mf_splits_found;

bool mf_read_tensor_data(mf_dataset *dataset, const mf_tensor_request *request, mf_splits_found *found,
                         mf_error *error);

/* The top-level counts of a whole file, as in "34 nodes, 156 edges". */
const char *mf_describe_counts(const mf_dataset *dataset, mf_pool *pool);

#endif
