/* Tells the states that belong to a trained model, such as a batch norm's, from those that only training
 * needs. */
#ifndef MF_IR_GRAPH_MODEL_STATES_H
#define MF_IR_GRAPH_MODEL_STATES_H

#include "ir/graph/graph.h"

/* Sets `is_in_model` in each state that the outputs or the loss read in inference. The graph is a script's
 * own, before any pass. */
void mf_mark_model_states(mf_graph *graph);

/* The node's declaration if it is a parameter or such a state, otherwise NULL. */
const mf_buffer *mf_model_weight_of(const mf_node *node);

#endif
