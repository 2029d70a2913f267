/* Rules that regroup the terms of sums and scatters.
 *
 * A split gives more threads work, at the price of a buffer and a second step. Its thresholds are round
 * figures for where the work is large enough to pay for those. */
#include <string.h>

#include "passes/graph/rewrite/rules.h"

/* A table that is looked up several times gets one gradient buffer, not one for each lookup. */
mf_node *mf_merge_scatters(mf_graph *graph, mf_node *node)
{
    if (!mf_is_map(node, "add"))
        return NULL;
    const mf_node *a = node->args[0];
    const mf_node *b = node->args[1];
    if (a->op != &mf_scatter_add_op || b->op != &mf_scatter_add_op || a->with.axis != b->with.axis ||
        a->arg_count + b->arg_count > 2 * MF_MAX_OPERANDS)
        return NULL;
    mf_node *args[2 * MF_MAX_OPERANDS];
    memcpy(args, a->args, (size_t)a->arg_count * sizeof(mf_node *));
    memcpy(args + a->arg_count, b->args, (size_t)b->arg_count * sizeof(mf_node *));
    return mf_make(
        graph,
        (mf_node){.op = a->op, .arg_count = a->arg_count + b->arg_count, .args = args, .with = a->with});
}

/* A bit for each leading axis along which a sum is split. A huge row is split again along its first width. */
static unsigned row_axes_of(const mf_graph *graph, const mf_node *sum)
{
    enum {
        HUGE_ROW = 1 << 19
    }; /* terms, whose operands would leave the L2 cache between two walks over them */
    const mf_shape *terms = &sum->args[0]->shape;
    const double rows = mf_typical_elements(&graph->counts, &(mf_shape){1, {terms->axes[0]}});
    const bool has_more = (sum->with.axes & 2) && sum->with.axes > 3 && !mf_is_count(terms->axes[1]);
    return has_more && mf_typical_elements(&graph->counts, terms) > HUGE_ROW * rows ? 3 : 1;
}

/* A large sum over rows and more first sums within each row, which the thread that has the row can do. */
mf_node *mf_split_large_sum(mf_graph *graph, mf_node *node)
{
    enum { MANY_TERMS = 1 << 16 };
    if (node->op != &mf_sum_op || !(node->with.axes & 1) || node->with.axes == 1 ||
        mf_typical_elements(&graph->counts, &node->args[0]->shape) < MANY_TERMS)
        return NULL;
    const unsigned rows = row_axes_of(graph, node);
    return mf_partial_sum(graph, mf_partial_sum(graph, node->args[0], node->with.axes & ~rows), rows);
}

/* Likewise a large scatter into a few rows, which would otherwise be one thread's work. */
mf_node *mf_split_large_scatter(mf_graph *graph, mf_node *node)
{
    enum { MANY_TERMS = 1 << 18 };
    enum {
        CROWDING = 4
    }; /* terms for each element of the examples' own tables, which must be cleared and summed */
    if (node->op != &mf_scatter_add_op || node->with.axis != 0 || node->arg_count != 2)
        return NULL;
    mf_node *values = node->args[0];
    mf_node *indices = node->args[1];
    if (indices->shape.rank < 2 || mf_typical_elements(&graph->counts, &values->shape) < MANY_TERMS)
        return NULL;
    const double examples = mf_typical_elements(&graph->counts, &(mf_shape){1, {values->shape.axes[0]}});
    if (mf_typical_elements(&graph->counts, &values->shape) <
        CROWDING * examples * mf_typical_elements(&graph->counts, &node->shape))
        return NULL;
    return mf_partial_sum(graph, mf_partial_scatter_add(graph, values, 1, indices, node->shape.axes[0]), 1);
}

/* On a GPU, a long sum with few results would leave most threads idle. So it first sums over its last axis
 * alone, which has many results. */
mf_node *mf_split_long_sum(mf_graph *graph, mf_node *node)
{
    enum { LONG_SUM = 1 << 11, FEW_RESULTS = 1 << 10 };
    if (node->op != &mf_sum_op || __builtin_popcount(node->with.axes) < 2)
        return NULL;
    const double results = mf_typical_elements(&graph->counts, &node->shape);
    if (results > FEW_RESULTS ||
        mf_typical_elements(&graph->counts, &node->args[0]->shape) < LONG_SUM * results)
        return NULL;
    unsigned last = node->with.axes;
    while (last & (last - 1))
        last &= last - 1;
    return mf_partial_sum(graph, mf_partial_sum(graph, node->args[0], last), node->with.axes & ~last);
}

/* A place along the axis of a concatenation. */
typedef struct {
    mf_node *const *part;
    int64_t used; /* of that part */
} cursor;

static mf_node *take_piece(mf_graph *graph, cursor *at, int axis, int64_t width)
{
    mf_node *piece = mf_slice(graph, *at->part, axis, at->used, width);
    at->used += width;
    if (at->used == (*at->part)->shape.axes[axis])
        *at = (cursor){at->part + 1, 0};
    return piece;
}

static mf_node *fill_gaps(mf_graph *graph, const mf_node *node, const mf_node *a, const mf_node *b)
{
    const int axis = a->with.axis;
    if (a->op != &mf_concat_op || b->op != &mf_concat_op || b->with.axis != axis)
        return NULL;
    MF_LIST(mf_node *) pieces = {0};
    for (cursor in_a = {a->args, 0}, in_b = {b->args, 0};
         in_a.part < a->args + a->arg_count && in_b.part < b->args + b->arg_count;) {
        const bool from_a = mf_is_constant(*in_b.part, 0);
        if (!from_a && !mf_is_constant(*in_a.part, 0))
            return NULL;
        const int64_t left_in_a = (*in_a.part)->shape.axes[axis] - in_a.used;
        const int64_t left_in_b = (*in_b.part)->shape.axes[axis] - in_b.used;
        const int64_t width = left_in_a < left_in_b ? left_in_a : left_in_b;
        const bool gap = from_a && mf_is_constant(*in_a.part, 0);
        mf_node *of_a = take_piece(graph, &in_a, axis, width);
        mf_node *of_b = take_piece(graph, &in_b, axis, width);
        MF_PUSH(graph->pool, pieces,
                gap && of_a ? mf_constant(graph, node->dtype, of_a->shape, 0)
                : from_a    ? of_a
                            : of_b);
    }
    return mf_concat(graph, pieces.items, pieces.count, axis);
}

/* The gradients of slices are padded with zeros. Added up, they fill in each other's gaps, even if the sum
 * has other terms before them. */
mf_node *mf_merge_padded_pieces(mf_graph *graph, mf_node *node)
{
    if (!mf_is_map(node, "add"))
        return NULL;
    const mf_node *earlier = node->args[0];
    if (!mf_is_map(earlier, "add"))
        return fill_gaps(graph, node, earlier, node->args[1]);
    mf_node *merged = fill_gaps(graph, node, earlier->args[1], node->args[1]);
    return merged ? MF_APPLY(graph, "add", earlier->args[0], merged) : NULL;
}
