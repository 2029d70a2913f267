/* What is known of an integer tensor before it is computed: the least and the greatest value that it may
 * hold. Builders use it to leave out the checks that cannot fail, so it may be too wide but never too narrow.
 * Each op has its own rule, and these are the parts that the rules share. */
#ifndef MF_IR_GRAPH_BOUNDS_H
#define MF_IR_GRAPH_BOUNDS_H

#include "ir/graph/graph.h"

#define MF_ANY_INTEGER ((mf_bounds){INT32_MIN, INT32_MAX})

/* The bounds of a node, from those of its arguments. */
typedef mf_bounds mf_bounds_rule(const mf_node *node);

/* Any integer if either end needs more than 32 bits, since the result may then wrap round. */
mf_bounds mf_between(double low, double high);
mf_bounds mf_either_bounds(mf_bounds a, mf_bounds b);
mf_bounds mf_bounds_of_positions(mf_axis axis);

/* Of a sum of up to all the elements of `terms` along some axes. */
mf_bounds mf_bounds_of_total(const mf_node *terms, unsigned axes);

/* For an op that gives elements of its arguments, and for one that gives 0 or elements of its first. */
mf_bounds_rule mf_bounds_of_arguments, mf_bounds_of_first_or_zero;

#endif
