/* A training step whose batch is shared among the ranks of a cluster. To mf_train it is one more program. */
#ifndef MOONFUSE_PARALLEL_H
#define MOONFUSE_PARALLEL_H

#include "moonfuse/cluster.h"
#include "moonfuse/train.h"

extern const struct mf_backend mf_parallel_backend;

/* Every rank runs it on the same batches, which must have been gathered from a dataset. */
typedef struct {
    mf_program whole; /* the inputs, weights and "loss" of an ordinary step, with mf_parallel_backend */
    const mf_program *totals, *gradients, *update; /* see compiler/passes/graph/split.h */
    const mf_cluster *cluster;
    mf_cluster_place place;
} mf_parallel_program;

/* Gives every rank the first one's weights and position. */
bool mf_start_together(const mf_parallel_program *program, mf_training *training, mf_error *error);

#endif
