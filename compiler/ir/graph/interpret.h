/* The float64 interpreter: the oracle that gradients and generated code are tested against. */
#ifndef MF_IR_GRAPH_INTERPRET_H
#define MF_IR_GRAPH_INTERPRET_H

#include "ir/graph/scans.h"

typedef struct {
    /* The caller fills in these. */
    const mf_graph *graph; /* from mf_reference_graph */
    mf_sizes sizes;
    uint64_t seed;
    int64_t step_number, total_steps;

    /* If not NULL, it gives what is kept of each of a node's floats. */
    double (*round)(const void *context, const mf_node *node, double value);
    const void *context;

    /* Each node's packed elements, by id, integers too. */
    double **values;
    int faults;            /* those that a compiled step may raise too, as in mf_step */
    const mf_node *faulty; /* the first node that raised one, or NULL */
    struct {
        bool is_known;
        int64_t value, limit;
    } bad_index; /* if that fault was an index of a gather or a scatter */

    int64_t **starts; /* by id: where each example's block begins, if the node is ragged */
    mf_scans scans;
} mf_interpreter;

/* Allocates `values`. The caller then writes those of graph->declared. */
bool mf_open_interpreter(mf_interpreter *interpreter, mf_error *error);

/* Computes every other node. May be called again after the declared values change. */
void mf_interpret(mf_interpreter *interpreter);

void mf_close_interpreter(mf_interpreter *interpreter);

#endif
