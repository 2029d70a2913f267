/* The rules that all elementwise primitives share. The table itself is in map_table.c. */
#ifndef MF_IR_OPS_MAPS_H
#define MF_IR_OPS_MAPS_H

#include "ir/ops/ops.h"

bool mf_infer_map(mf_graph *graph, mf_node *node);
void mf_interpret_map(mf_interpreter *interpreter, const mf_node *node, double *out);
mf_expr *mf_map_element(mf_reader *reader, const mf_node *node, const mf_point *point);

#endif
