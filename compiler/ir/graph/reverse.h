/* Reverse-mode differentiation, as a function of a scalar and some tensors. Its results are ordinary nodes,
 * so they can be differentiated in turn. */
#ifndef MF_IR_GRAPH_REVERSE_H
#define MF_IR_GRAPH_REVERSE_H

#include "ir/graph/graph.h"

typedef struct {
    const mf_node *result;   /* a float scalar */
    mf_node *const *sources; /* floats */
    int count;
    bool is_inferring; /* which branch of each if_training to follow */
} mf_derivative;

/* Adds to the graph the result's gradient with respect to each source, and puts it in `gradients`. An entry
 * is NULL where no gradient reaches that source. */
bool mf_add_gradients(mf_graph *graph, mf_derivative wanted, mf_node **gradients);

#endif
