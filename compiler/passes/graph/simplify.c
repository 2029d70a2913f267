/* Rules that never change a bit of any result. So x * 0, x - x and x + 0 stay as they are: infinities, NaN
 * and -0 tell them from what algebra would make of them. Afterwards only a constant or a declared
 * tensor can have a width of 0. */
#include "ir/ops/contraction.h"
#include "passes/graph/rebuild.h"
#include "passes/graph/rewrite/rules.h"

static bool has_no_elements(const mf_node *node)
{
    for (int at = 0; at < node->shape.rank; at++)
        if (node->shape.axes[at] == 0)
            return true;
    return false;
}

static mf_node *fold_empty(mf_graph *graph, mf_node *node)
{
    const mf_fusion_class fusion = node->op->fusion;
    bool empty = has_no_elements(node) && !mf_is_declared(node);
    for (int k = 0; (fusion == MF_REDUCTION || fusion == MF_PRODUCT) && k < node->arg_count; k++)
        empty |= has_no_elements(node->args[k]);
    const bool gives_identity = fusion == MF_REDUCTION && !node->op->is_zero_if_empty;
    return empty ? mf_constant(graph, node->dtype, node->shape, gives_identity ? node->op->identity : 0)
                 : NULL;
}

/* mf_constant rounds to float32 after each step, as generated code would. */
static mf_node *fold_constants(mf_graph *graph, mf_node *node)
{
    if (node->op->fusion != MF_MAP && node->op->fusion != MF_VIEW)
        return NULL;
    double values[MF_MAX_OPERANDS] = {0};
    for (int k = 0; k < node->arg_count; k++) {
        if (node->args[k]->op != &mf_constant_op)
            return NULL;
        values[k] = node->args[k]->with.value;
    }
    if (node->op->fault && !node->op->holds(values))
        return NULL;
    return mf_constant(graph, node->dtype, node->shape,
                       node->op->fusion == MF_MAP ? mf_map_value(node, values) : values[0]);
}

static mf_node *drop_identities(mf_graph *graph, mf_node *node)
{
    (void)graph;
    mf_node **args = node->args;
    if (mf_is_map(node, "multiply") && mf_is_constant(args[0], 1))
        return args[1];
    if ((mf_is_map(node, "multiply") || mf_is_map(node, "divide") || mf_is_map(node, "power")) &&
        mf_is_constant(args[1], 1))
        return args[0];
    if (mf_is_map(node, "subtract") && mf_is_constant(args[1], 0))
        return args[0];
    if (mf_is_map(node, "negate") && mf_is_map(args[0], "negate"))
        return args[0]->args[0];
    if (mf_is_map(node, "where") && args[0]->op == &mf_constant_op)
        return args[args[0]->with.value != 0 ? 1 : 2];
    if (mf_is_map(node, "where") && args[1] == args[2])
        return args[1];
    return NULL;
}

static mf_node *square_by_multiplying(mf_graph *graph, mf_node *node)
{
    if ((!mf_is_map(node, "power") && !mf_is_map(node, "int_power")) || !mf_is_constant(node->args[1], 2))
        return NULL;
    return MF_APPLY(graph, "multiply", node->args[0], node->args[0]);
}

static mf_node *merge_views(mf_graph *graph, mf_node *node)
{
    if (node->op->fusion != MF_VIEW || node->args[0]->op != node->op)
        return NULL;
    const mf_node *inner = node->args[0];
    if (node->op == &mf_reshape_op)
        return mf_reshape(graph, inner->args[0], node->shape);
    if (node->op == &mf_broadcast_op)
        return mf_broadcast(graph, inner->args[0], node->shape);
    if (node->op != &mf_transpose_op)
        return NULL;
    int order[MF_MAX_RANK] = {0};
    for (int at = 0; at < node->shape.rank; at++)
        order[at] = inner->with.order[node->with.order[at]];
    return mf_transpose(graph, inner->args[0], order);
}

/* A map of broadcasts is computed once for each distinct element. Not so a check, which would then see
 * elements that are broadcast to none. */
static mf_node *map_before_broadcast(mf_graph *graph, mf_node *node)
{
    if (node->op->fusion != MF_MAP || node->op->fault)
        return NULL;
    mf_node *args[MF_MAX_OPERANDS];
    const mf_node *first = NULL;
    for (int k = 0; k < node->arg_count; k++) {
        const mf_node *arg = node->args[k];
        if (arg->op == &mf_constant_op) {
            args[k] = mf_constant(graph, arg->dtype, (mf_shape){0}, arg->with.value);
            continue;
        }
        if (arg->op != &mf_broadcast_op || (first && !mf_same_shape(&first->shape, &arg->args[0]->shape)))
            return NULL;
        first = args[k] = arg->args[0];
    }
    return mf_broadcast(graph, mf_map(graph, node->op, args), node->shape);
}

static mf_node *drop_empty_parts(mf_graph *graph, mf_node *node)
{
    if (node->op != &mf_concat_op)
        return NULL;
    MF_LIST(mf_node *) parts = {0};
    for (int k = 0; k < node->arg_count; k++)
        if (!has_no_elements(node->args[k]))
            MF_PUSH(graph->pool, parts, node->args[k]);
    if (parts.count == 0)
        return NULL;
    return parts.count == 1 ? parts.items[0] : mf_concat(graph, parts.items, parts.count, node->with.axis);
}

static mf_node *slice_one_part(mf_graph *graph, mf_node *node)
{
    if (node->op != &mf_slice_op)
        return NULL;
    const mf_node *whole = node->args[0];
    const int axis = node->with.axis;
    if (whole->op != &mf_concat_op || whole->with.axis != axis)
        return NULL;
    int64_t first = node->with.offset;
    for (int k = 0; k < whole->arg_count && first >= 0; first -= whole->args[k++]->shape.axes[axis])
        if (first + node->shape.axes[axis] <= whole->args[k]->shape.axes[axis])
            return mf_slice(graph, whole->args[k], axis, first, node->shape.axes[axis]);
    return NULL;
}

static mf_node *relabel_transposed_operands(mf_graph *graph, mf_node *node)
{
    if (node->op != &mf_contraction_op)
        return NULL;
    mf_labelled operands[MF_MAX_OPERANDS];
    for (int k = 0; k < node->arg_count; k++) {
        const mf_labelled given = operands[k] = mf_operand(node, k);
        if (given.node->op != &mf_transpose_op)
            continue;
        operands[k].node = given.node->args[0];
        for (int at = 0; at < given.node->shape.rank; at++)
            operands[k].letters.text[given.node->with.order[at]] = given.letters.text[at];
    }
    return mf_contract(graph, operands, node->arg_count, node->with.labels->result);
}

static const mf_rule rules[] = {
    {NULL, fold_empty},
    {NULL, fold_constants},
    {NULL, drop_identities},
    {NULL, square_by_multiplying},
    {NULL, merge_views},
    {NULL, mf_merge_windows},
    {NULL, mf_stride_window},
    {NULL, map_before_broadcast},
    {NULL, drop_empty_parts},
    {NULL, slice_one_part},
    {NULL, relabel_transposed_operands},
};

bool mf_simplify(mf_compilation *compilation)
{
    return mf_apply_rules(compilation, rules, MF_LENGTH(rules));
}
