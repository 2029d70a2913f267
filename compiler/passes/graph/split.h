/* Splits a training step for ranks that each hold some of a batch's examples. moonfuse/parallel.h runs it. */
#ifndef MF_PASSES_GRAPH_SPLIT_H
#define MF_PASSES_GRAPH_SPLIT_H

#include "ir/graph/graph.h"

typedef struct {
    mf_graph *totals; /* to infer: sums over the batch that need no parameter, such as a mean's divisor */
    mf_graph
        *gradients;   /* to differentiate, given those totals over all ranks: this rank's share of the loss */
    mf_graph *update; /* to train, given each "grad.NAME" summed over all ranks */
} mf_split_graphs;

/* Fails, at the script's line, if examples affect each other in a way that sums of shares cannot give. */
bool mf_split_step(const mf_graph *source, int ranks, mf_split_graphs *split, mf_error *error);

#endif
