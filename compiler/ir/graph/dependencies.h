/* The nodes that one tensor is computed from, found without visiting the rest of the graph. */
#ifndef MF_IR_GRAPH_DEPENDENCIES_H
#define MF_IR_GRAPH_DEPENDENCIES_H

#include "ir/graph/graph.h"

typedef MF_LIST(mf_node *) mf_dependencies;

/* In the graph's order, with the tensor itself, and through the back edges of scans. */
mf_dependencies mf_find_dependencies(mf_pool *pool, const mf_graph *graph, mf_node *value);

/* The node's position in the list, which must hold it. */
int mf_position_among(const mf_dependencies *all, const mf_node *node);

/* The other end of a `previous` node's back edge, or NULL if it has none yet. */
mf_node *mf_follow_back_edge(const mf_graph *graph, const mf_node *previous);

#endif
