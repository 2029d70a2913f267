/* The part of the interpreter that goes a step at a time. */
#ifndef MF_IR_GRAPH_INTERPRET_SCAN_H
#define MF_IR_GRAPH_INTERPRET_SCAN_H

#include "ir/graph/interpret.h"

/* Computes the nodes of one scan, which start as zeros. */
void mf_interpret_scan(mf_interpreter *interpreter, mf_node *const *nodes, int count);

#endif
