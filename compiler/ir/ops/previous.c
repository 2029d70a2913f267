/* previous: another node's values one step behind along with.axis, and 0 at the first step. with.value is the
 * direction, 1 or -1, and with.offset keeps two of one shape from being merged. scans.h explains scans. */
#include "ir/graph/scans.h"
#include "ir/ops/ops.h"

static bool infer_previous(mf_graph *graph, mf_node *node)
{
    if (node->with.axis == 0 && mf_has_ragged(&graph->counts, &node->shape))
        return mf_refuse(graph, NULL, 0, "scan: examples of different lengths cannot follow each other");
    return mf_check_axis(graph, node, node);
}

/* It has no rules of its own: differentiation, the interpreter and lowering all follow its back edge. */
const mf_op mf_previous_op = {.name = "previous",
                              .fusion = MF_RECURRENT,
                              .infer = infer_previous,
                              .noun = "previous",
                              .is_positional = true};

mf_node *mf_previous(mf_graph *graph, mf_shape shape, int axis, bool backward)
{
    const mf_attributes with = {.axis = axis, .offset = graph->next_block++, .value = backward ? -1 : 1};
    return mf_make(graph, (mf_node){.op = &mf_previous_op, .shape = shape, .with = with});
}

bool mf_tie(mf_graph *graph, mf_node *previous, mf_node *next)
{
    next = mf_as_float(graph, next);
    if (!previous || !next)
        return false;
    if (previous->op != &mf_previous_op || !mf_same_shape(&previous->shape, &next->shape))
        return mf_refuse(graph, (mf_node *[]){previous, next}, 2,
                         "scan: a state's new value must have the shape of its old one");
    MF_PUSH(graph->pool, graph->back_edges, (mf_back_edge){previous, next});
    return true;
}
