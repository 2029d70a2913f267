/* Arithmetic and traffic, as `explain` reports them. A multiply-add is two operations, and any map is one. */
#ifndef MF_PASSES_COSTS_H
#define MF_PASSES_COSTS_H

#include "ir/loops/plan.h"

/* The operations, at typical sizes, of the nodes that `root` needs and whose ids are at least `first`. */
double mf_flops_since(const mf_graph *graph, const mf_node *root, int first);

/* The same for all the nodes that the results need. */
double mf_graph_flops(const mf_graph *graph);

/* Sets each kernel's `flops` and `bytes`: for a batch of these sizes, or a typical one if NULL. */
void mf_estimate_kernels(mf_plan *plan, const mf_sizes *sizes);

#endif
