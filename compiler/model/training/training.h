/* The two ways to make a model folder: training, and importing weights. */
#ifndef MF_MODEL_TRAINING_TRAINING_H
#define MF_MODEL_TRAINING_TRAINING_H

#include "model/corpus/corpus.h"
#include "model/graph/programs.h"

/* A number that is 0 stands for the script's own, or else the default. */
typedef struct {
    mf_graph_request graph;
    mf_execution execution;
    mf_corpus_request corpus;
    const char *out;     /* the model folder */
    const char *library; /* built from generated code, whose programs are used; or NULL */
    int64_t epochs, batch, save_seconds;
    int64_t patience;
    bool has_patience; /* since 0 means that the run never stops early */
    bool resume, overwrite;
    bool joins_ranks; /* the other processes of a launcher such as mpirun, if one started this one */
} mf_training_request;

/* Both leave a line for a person in `summary`, which lives in the pool. */
mf_outcome mf_train_model(const mf_training_request *request, mf_pool *pool, const char **summary,
                          mf_error *error);

/* Takes the weights of `corpus.weights`. Each rule is OLD=NEW, and replaces the first OLD in their names. */
mf_outcome mf_import_model(const mf_training_request *request, mf_words rename, mf_pool *pool,
                           const char **summary, mf_error *error);

#endif
