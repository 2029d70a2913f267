/* Graphs, and the one place where nodes are made. */
#include <string.h>

#include "ir/ops/window.h"

mf_graph *mf_new_graph(mf_pool *pool, const char *name, mf_error *error)
{
    mf_graph *graph = MF_NEW(pool, mf_graph, 1);
    *graph = (mf_graph){.pool = pool, .node_pool = pool, .name = mf_format(pool, "%s", name), .error = error};
    return graph;
}

static bool same_slides(const mf_slides *a, const mf_slides *b)
{
    return a == b || (a && b && memcmp(a->along, b->along, sizeof a->along) == 0);
}

static bool same_attributes(const mf_attributes *a, const mf_attributes *b)
{
    const bool same_labels = a->labels == b->labels ||
                             (a->labels && b->labels && memcmp(a->labels, b->labels, sizeof *a->labels) == 0);
    return a->axis == b->axis && a->axes == b->axes && a->offset == b->offset &&
           mf_bits_of(a->value) == mf_bits_of(b->value) && memcmp(a->order, b->order, sizeof a->order) == 0 &&
           same_labels && same_slides(a->slides, b->slides) && a->data == b->data &&
           a->declared == b->declared;
}

static bool same_node(const void *left, const void *right)
{
    const mf_node *a = left;
    const mf_node *b = right;
    if (a->op != b->op || a->dtype != b->dtype || a->arg_count != b->arg_count ||
        !mf_same_shape(&a->shape, &b->shape) || !same_attributes(&a->with, &b->with))
        return false;
    for (int k = 0; k < a->arg_count; k++)
        if (a->args[k] != b->args[k])
            return false;
    return true;
}

static uint64_t hash_of(const mf_node *node)
{
    uint64_t hash = mf_hash((uintptr_t)node->op, (uintptr_t)node->with.declared + (uintptr_t)node->with.data);
    hash = mf_hash(mf_hash(hash, (uint64_t)node->with.offset), mf_bits_of(node->with.value));
    for (int at = 0; at < node->shape.rank; at++)
        hash = mf_hash(hash, (uint64_t)node->shape.axes[at]);
    for (int k = 0; k < node->arg_count; k++)
        hash = mf_hash(hash, (uint64_t)node->args[k]->id);
    return hash;
}

const char *mf_shape_fault(const mf_counts *counts, const mf_shape *shape)
{
    double elements = 1;
    for (int at = 0; at < shape->rank; at++) {
        const mf_axis axis = shape->axes[at];
        if (mf_is_ragged(counts, axis) && shape->axes[0] != counts->items[mf_count_index(axis)].parent)
            return "a shape with a ragged axis must start with that axis's parent";
        elements *= axis > 0 ? (double)axis : 1;
    }
    return elements > MF_MAX_ELEMENTS ? "a tensor's widths may multiply to 2^40 at most" : NULL;
}

static bool check_result(mf_graph *graph, const mf_node *node)
{
    const char *fault = mf_shape_fault(&graph->counts, &node->shape);
    if (fault)
        return MF_REFUSE(graph, node, "%s: cannot make %s: %s", node->op->name,
                         mf_type_text(&graph->counts, node->dtype, &node->shape).text, fault);
    if (graph->nodes.count >= MF_MAX_NODES)
        return mf_refuse(graph, NULL, 0, "the graph has more than %d operations", MF_MAX_NODES);
    return true;
}

mf_node *mf_make(mf_graph *graph, mf_node draft)
{
    for (int k = 0; k < draft.arg_count; k++)
        if (!draft.args[k])
            return NULL;
    if ((draft.op->infer && !draft.op->infer(graph, &draft)) || !check_result(graph, &draft))
        return NULL;
    const uint64_t hash = hash_of(&draft);
    mf_node *node = mf_set_find(&graph->distinct, hash, &draft, same_node);
    if (node)
        return node;

    draft.id = graph->nodes.count;
    draft.origin = graph->origin;
    draft.bounds = draft.dtype == MF_INT && draft.op->bounds ? draft.op->bounds(&draft) : MF_ANY_INTEGER;
    draft.args = mf_duplicate(graph->node_pool, draft.args, (size_t)draft.arg_count * sizeof(mf_node *));
    node = mf_duplicate(graph->node_pool, &draft, sizeof draft);
    mf_set_add(graph->node_pool, &graph->distinct, hash, node);
    MF_PUSH(graph->node_pool, graph->nodes, node);
    if (mf_is_declared(node))
        MF_PUSH(graph->node_pool, graph->declared, node);
    return node;
}

mf_node *mf_make_unary(mf_graph *graph, const mf_op *op, mf_node *arg, mf_attributes with)
{
    return mf_make(graph, (mf_node){.op = op, .arg_count = 1, .args = &arg, .with = with});
}

const mf_buffer *mf_declared_as(const mf_node *node, mf_role role)
{
    return mf_is_declared(node) && node->with.declared->role == role ? node->with.declared : NULL;
}

mf_node *mf_find_named(const mf_graph *graph, const char *name)
{
    for (int id = graph->nodes.count - 1; id >= 0; id--)
        if (graph->nodes.items[id]->name && strcmp(graph->nodes.items[id]->name, name) == 0)
            return graph->nodes.items[id];
    return NULL;
}

bool mf_check_axis(mf_graph *graph, const mf_node *node, const mf_node *operand)
{
    if (node->with.axis >= 0 && node->with.axis < operand->shape.rank)
        return true;
    return MF_REFUSE(graph, node, "%s: there is no axis %d", node->op->name, node->with.axis);
}

int mf_shares_all_axes(const mf_node *node, int which)
{
    (void)which;
    return node->shape.rank;
}

int mf_shares_up_to_axis(const mf_node *node, int which)
{
    (void)which;
    return node->with.axis;
}

int mf_common_axes(const mf_shape *a, const mf_shape *b)
{
    int common = 0;
    while (common < a->rank && common < b->rank && a->axes[common] == b->axes[common])
        common++;
    return common;
}
