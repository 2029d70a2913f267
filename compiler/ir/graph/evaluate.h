/* Computes a tensor while the graph is being built, as a weight's starting value needs. */
#ifndef MF_IR_GRAPH_EVALUATE_H
#define MF_IR_GRAPH_EVALUATE_H

#include "ir/graph/graph.h"

/* What it would take the interpreter. */
typedef struct {
    double elements, operations;
} mf_evaluation_cost;

/* These report at the graph's current line, and `name` is the weight's. The first refuses a tensor that
 * depends on anything unknown as yet, and must come before the second. Neither visits the rest of the graph.
 */
bool mf_check_starting_value(mf_graph *graph, const char *name, mf_node *value, mf_evaluation_cost *cost);

/* The elements, computed in float64 and kept in the graph's pool; or NULL. */
const float *mf_evaluate_starting_value(mf_graph *graph, const char *name, mf_node *value);

#endif
