/* Reverse-mode differentiation, as a function of a scalar and some tensors. Its results are ordinary nodes,
 * so they can be differentiated in turn. */
#ifndef MF_IR_GRAPH_REVERSE_H
#define MF_IR_GRAPH_REVERSE_H

#include "ir/graph/graph.h"

/* Adds to the graph the gradient of the float scalar `result` with respect to each of `sources`, which are
 * floats, and puts it in `gradients`. An entry is NULL where no gradient reaches that source. */
bool mf_add_gradients(mf_graph *graph, const mf_node *result, mf_node *const *sources, int count,
                      mf_node **gradients);

#endif
