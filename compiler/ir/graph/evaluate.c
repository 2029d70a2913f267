/* The tensor and its sources are copied into a graph of their own, which the interpreter runs. */
#include "ir/graph/evaluate.h"

#include <math.h>

#include "ir/graph/dependencies.h"
#include "ir/graph/walk.h"
#include "ir/ops/contraction.h"

/* mf.checkpoint marks a value in training alone, so both branches of its if_training are that value. */
static bool marks_block(const mf_node *node)
{
    if (node->op != &mf_if_training_op)
        return false;
    const mf_node *mark = node->args[0];
    return (mark->op == &mf_pinned_op || mark->op == &mf_checkpoint_op) && mark->args[0] == node->args[1];
}

/* What the node stands for if its value cannot be known yet, otherwise NULL. A weight's own start does not
 * count as known, since a file may replace it. */
static const char *unknown_in(const mf_graph *graph, const mf_node *node)
{
    if (mf_is_declared(node))
        return mf_declared_as(node, MF_INPUT) ? "an input" : "another weight";
    if (node->op == &mf_random_op)
        return "random numbers; for those, give mf.normal(...) or mf.uniform(...)";
    if (mf_has_count(&node->shape) || node->op == &mf_size_op)
        return "a count";
    if (mf_is_recurrent(node))
        return mf_follow_back_edge(graph, node) ? NULL : "the state of a scan that is not finished";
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

static mf_evaluation_cost cost_of(const mf_graph *part)
{
    enum { OPERATIONS_A_NODE = 50 }; /* to find and copy it; a round figure */
    const mf_scans scans = mf_find_scans(part);
    mf_evaluation_cost cost = {0};
    MF_EACH (mf_node *, node, part->nodes) {
        cost.elements += mf_typical_elements(&part->counts, &(*node)->shape);
        cost.operations += OPERATIONS_A_NODE + count_operations(&part->counts, *node);
        if (scans.scan[(*node)->id])
            cost.operations += count_copying(&part->counts, scans.scan[(*node)->id]);
    }
    return cost;
}

typedef struct {
    mf_graph *graph, *part;
    const char *name;
    mf_dependencies sources;
    mf_node **copies; /* in the order of the sources */
} copier;

static mf_node *copy_of(const copier *c, const mf_node *source)
{
    return c->copies[mf_position_among(&c->sources, source)];
}

static mf_node *copy_node(const copier *c, mf_node *node)
{
    if (marks_block(node))
        return copy_of(c, node->args[1]);
    const char *unknown = unknown_in(c->graph, node);
    if (unknown) {
        mf_refuse(c->graph, &node, 1, "the starting value of \"%s\" cannot depend on %s", c->name, unknown);
        return NULL;
    }
    mf_node draft = *node;
    draft.args = MF_NEW(c->part->pool, mf_node *, draft.arg_count);
    for (int k = 0; k < draft.arg_count; k++)
        draft.args[k] = copy_of(c, node->args[k]);
    c->part->origin = draft.origin;
    return mf_make(c->part, draft);
}

/* Gives the value's copy in `part`, or NULL. */
static const mf_node *copy_sources(mf_graph *graph, const char *name, mf_node *value, mf_graph *part)
{
    const mf_dependencies sources = mf_find_dependencies(part->pool, graph, value);
    const copier c = {graph, part, name, sources, MF_NEW(part->pool, mf_node *, sources.count)};
    for (int at = 0; at < sources.count; at++)
        if (!(c.copies[at] = copy_node(&c, sources.items[at])))
            return NULL;
    for (int at = 0; at < sources.count; at++)
        if (mf_is_recurrent(sources.items[at]))
            MF_PUSH(part->pool, part->back_edges,
                    (mf_back_edge){c.copies[at], copy_of(&c, mf_follow_back_edge(graph, sources.items[at]))});
    return mf_check_scans(part, part->error) ? copy_of(&c, value) : NULL;
}

bool mf_check_starting_value(mf_graph *graph, const char *name, mf_node *value, mf_evaluation_cost *cost)
{
    mf_pool *scratch = mf_new_child_pool(graph->pool);
    mf_graph *part = mf_new_graph(scratch, graph->name, graph->error);
    const bool is_known = copy_sources(graph, name, value, part) != NULL;
    *cost = is_known ? cost_of(part) : (mf_evaluation_cost){0};
    mf_free_pool(scratch);
    return is_known;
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

const float *mf_evaluate_starting_value(mf_graph *graph, const char *name, mf_node *value)
{
    mf_pool *scratch = mf_new_child_pool(graph->pool);
    mf_graph *part = mf_new_graph(scratch, graph->name, graph->error);
    const mf_node *copy = copy_sources(graph, name, value, part);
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
