/* Checkpointed blocks, whose values the backward pass computes again instead of keeping them.
 *
 * A block starts at pinned copies of its inputs and ends at markers on its results, which all carry the
 * block's number. Before gradients enter it, its nodes are made a second time from fresh copies of those
 * inputs. The new nodes have the old ones' values, so the choice of them changes only what is kept in memory.
 */
#ifndef MF_IR_GRAPH_RECOMPUTE_H
#define MF_IR_GRAPH_RECOMPUTE_H

#include "ir/graph/graph.h"

typedef struct {
    mf_graph *graph;
    mf_node **stand_ins; /* by id: the node that gradients read in its place, or NULL */
    mf_node **next;      /* as in mf_scans */
    int *starts; /* by block number: one more than the id of its first input; 0 once it has been made */
} mf_recomputation;

mf_recomputation mf_start_recomputation(mf_graph *graph);

/* If the node ends a block that has not been made again, makes it. Nodes must be given from the last one
 * down. */
bool mf_recompute_block(mf_recomputation *all, const mf_node *node);

static inline mf_node *mf_stand_in(const mf_recomputation *all, mf_node *node)
{
    return all->stand_ins[node->id] ? all->stand_ins[node->id] : node;
}

#endif
