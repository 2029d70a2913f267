/* Integer results that need more than one primitive, as they must be checked while the program runs. */
#ifndef MF_IR_OPS_INTEGERS_H
#define MF_IR_OPS_INTEGERS_H

#include "ir/ops/ops.h"

/* What stands for a map when all its arguments are integers. They have one shape. */
mf_integer_rule mf_floor_of_integers, mf_relu_of_integers, mf_power_of_integers, mf_floor_divide_of_integers,
    mf_remainder_of_integers, mf_checked_mask_of_integers;

/* A sum of integers, from its value modulo 2^32 and the same sum of floats. It is a fault if it does not fit,
 * unless it is only read as a float. `may_cancel` says that the terms may have both signs. */
mf_node *mf_checked_total(mf_graph *graph, mf_node *wrapped, mf_node *estimate, bool may_cancel);

/* Whether nothing is known of an integer node, as when it may have wrapped round. */
bool mf_is_unbounded(const mf_node *node);

#endif
