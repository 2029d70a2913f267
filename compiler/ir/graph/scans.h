/* Scans, which are the cycles of a graph.
 *
 * A recurrence is written over whole sequences, as h = f(previous h, x). The node `previous` has no
 * arguments, and a back edge ties it to the later node whose values it takes, one step behind. Just the nodes
 * on a cycle through back edges must be computed a step at a time. All others, such as an input's projection
 * or a weight's gradient, are ordinary nodes, so nothing ever has to be moved out of a loop. */
#ifndef MF_IR_GRAPH_SCANS_H
#define MF_IR_GRAPH_SCANS_H

#include "ir/graph/graph.h"

typedef struct {
    mf_node **order; /* all nodes, in an order to compute them in. A scan's come together, `previous` first */
    mf_node **scan;  /* by id: the first node of its scan, or NULL if it is in none */
    mf_node **next;  /* by id: the other end of a `previous` node's back edge, or NULL */
} mf_scans;

mf_scans mf_find_scans(const mf_graph *graph);

/* By id: the other end of each `previous` node's back edge. */
mf_node **mf_follow_back_edges(const mf_graph *graph);

/* A scan's nodes all start with the same axes, of which the scanned one is the last. This counts them. */
static inline int mf_step_axes(const mf_node *previous)
{
    return previous->with.axis + 1;
}

static inline bool mf_runs_backward(const mf_node *previous)
{
    return previous->with.value < 0;
}

/* Whether each step of every scan needs only that step of the scan's other nodes. If not, the error names the
 * line. */
bool mf_check_scans(const mf_graph *graph, mf_error *error);

/* Adds to some marks, by id, every node that a marked one depends on; or that depends on a marked one. An
 * edge is followed if `passes` is NULL or holds for the node that reads. */
typedef bool mf_node_test(const mf_node *node);
void mf_mark_sources(const mf_graph *graph, bool *marks, mf_node_test *passes);
void mf_mark_dependents(const mf_graph *graph, bool *marks, mf_node_test *passes);

#endif
