/* The tensor and its sources are copied into a graph of their own, which the interpreter runs. */
#include "ir/graph/evaluate.h"

#include <math.h>

#include "ir/graph/walk.h"
#include "ir/ops/contraction.h"

static const bool *find_sources(const mf_graph *graph, const mf_node *value)
{
    bool *is_source = MF_NEW(graph->node_pool, bool, graph->nodes.count);
    is_source[value->id] = true;
    mf_mark_sources(graph, is_source, NULL);
    return is_source;
}

/* What the node stands for if its value cannot be known yet, otherwise NULL. A weight's own start does not
 * count as known, since a file may replace it. */
static const char *unknown_in(const mf_node *node, mf_node *const *next)
{
    if (mf_is_declared(node))
        return mf_declared_as(node, MF_INPUT) ? "an input" : "another weight";
    if (node->op == &mf_random_op)
        return "random numbers; for those, give mf.normal(...) or mf.uniform(...)";
    if (mf_has_count(&node->shape) || node->op == &mf_size_op)
        return "a count";
    if (mf_is_recurrent(node))
        return next[node->id] ? NULL : "the state of a scan that is not finished";
    return node->op->varies_by_step || !node->op->interpret ? "what changes in training" : NULL;
}

static double count_operations(const mf_counts *counts, const mf_node *node)
{
    if (mf_is_product(node)) {
        const mf_space space = mf_label_space_of(counts, node).space;
        const mf_run all = mf_run_of(0, space.rank);
        return mf_typical_extent(counts, &space, &all);
    }
    if (node->op == &mf_attention_op)
        return mf_typical_elements(counts, &node->args[0]->shape) *
               (double)node->shape.axes[node->shape.rank - 1];
    return mf_typical_elements(counts, mf_visited_shape(node));
}

/* The interpreter copies a node's arguments for each step of a scan. */
static double count_copying(const mf_counts *counts, const mf_node *scan)
{
    enum { OPERATIONS_A_STEP = 50 }; /* a round figure */
    mf_shape steps = scan->shape;
    steps.rank = mf_step_axes(scan);
    return OPERATIONS_A_STEP * mf_typical_elements(counts, &steps);
}

bool mf_check_starting_value(mf_graph *graph, const char *name, const mf_node *value,
                             mf_evaluation_cost *cost)
{
    const bool *is_source = find_sources(graph, value);
    const mf_scans scans = mf_find_scans(graph);
    *cost = (mf_evaluation_cost){0};
    MF_EACH (mf_node *, node, graph->nodes) {
        if (!is_source[(*node)->id])
            continue;
        const char *unknown = unknown_in(*node, scans.next);
        if (unknown)
            return mf_refuse(graph, node, 1, "the starting value of \"%s\" cannot depend on %s", name,
                             unknown);
        cost->elements += mf_typical_elements(&graph->counts, &(*node)->shape);
        cost->operations += count_operations(&graph->counts, *node);
        if (scans.scan[(*node)->id])
            cost->operations += count_copying(&graph->counts, scans.scan[(*node)->id]);
    }
    return true;
}

/* Gives the value's copy in `part`, or NULL. */
static const mf_node *copy_sources(const mf_graph *graph, const mf_node *value, mf_graph *part)
{
    const bool *is_source = find_sources(graph, value);
    mf_node **copies = MF_NEW(part->pool, mf_node *, graph->nodes.count);
    MF_EACH (mf_node *, node, graph->nodes) {
        if (!is_source[(*node)->id])
            continue;
        mf_node draft = **node;
        draft.args = MF_NEW(part->pool, mf_node *, draft.arg_count);
        for (int k = 0; k < draft.arg_count; k++)
            draft.args[k] = copies[(*node)->args[k]->id];
        part->origin = draft.origin;
        copies[(*node)->id] = mf_make(part, draft);
        if (!copies[(*node)->id])
            return NULL;
    }
    MF_EACH (mf_back_edge, edge, graph->back_edges)
        if (is_source[edge->previous->id])
            MF_PUSH(part->pool, part->back_edges,
                    (mf_back_edge){copies[edge->previous->id], copies[edge->next->id]});
    return mf_check_scans(part, part->error) ? copies[value->id] : NULL;
}

static const float *keep_values(mf_graph *graph, const char *name, const mf_interpreter *interpreter,
                                const mf_node *value)
{
    const mf_node *faulty = interpreter->faulty;
    if (faulty) {
        mf_fail_at(graph->error, &faulty->origin, "in the starting value of \"%s\", %s", name,
                   faulty->op->complaint);
        return NULL;
    }
    const int64_t count = mf_elements_of(interpreter, value);
    float *values = MF_NEW(graph->pool, float, count + 1); /* never NULL, even if it is empty */
    for (int64_t at = 0; at < count; at++) {
        values[at] = (float)interpreter->values[value->id][at];
        if (isnan(values[at])) {
            mf_refuse(graph, NULL, 0, "the starting value of \"%s\" holds NaN", name);
            return NULL;
        }
    }
    return values;
}

const float *mf_evaluate_starting_value(mf_graph *graph, const char *name, const mf_node *value)
{
    mf_pool *scratch = mf_new_child_pool(graph->pool);
    mf_graph *part = mf_new_graph(scratch, graph->name, graph->error);
    const mf_node *copy = copy_sources(graph, value, part);
    mf_interpreter interpreter = {.graph = part};
    const float *values = NULL;
    if (copy && mf_open_interpreter(&interpreter, graph->error)) {
        mf_interpret(&interpreter);
        values = keep_values(graph, name, &interpreter, copy);
        mf_close_interpreter(&interpreter);
    }
    mf_free_pool(scratch);
    return values;
}
