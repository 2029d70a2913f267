/* Finds the line where a value that is not finite began. */
#include <math.h>
#include <string.h>

#include "ir/graph/walk.h"
#include "ir/ops/ops.h"
#include "model/tools/oracle.h"

/* From good to bad. A deliberate infinity comes from a constant, or from an empty slot of a scatter. */
typedef enum { FINITE, DELIBERATE, OVERFLOWED, NOT_A_NUMBER } health;

static health health_of(const mf_interpreter *interpreter, const mf_node *node, const health *earlier)
{
    bool infinite = false;
    for (int64_t at = mf_elements_of(interpreter, node) - 1; at >= 0; at--) {
        if (isnan(interpreter->values[node->id][at]))
            return NOT_A_NUMBER;
        infinite = infinite || isinf(interpreter->values[node->id][at]);
    }
    if (!infinite)
        return FINITE;
    const bool is_written = node->arg_count == 0 && !mf_is_declared(node) && !mf_is_recurrent(node);
    const bool has_infinite_slots = node->op->fusion == MF_SCATTER && isinf(node->op->identity);
    health worst = is_written || has_infinite_slots ? DELIBERATE : FINITE;
    for (int at = 0; at < node->arg_count; at++)
        worst = earlier[node->args[at]->id] > worst ? earlier[node->args[at]->id] : worst;
    return worst == DELIBERATE ? DELIBERATE : OVERFLOWED;
}

/* Of a node in a scan: the fewest steps after which some sequence's value is not finite. */
static int64_t steps_to_harm(const mf_interpreter *interpreter, const mf_node *node)
{
    const mf_node *scan = interpreter->scans.scan[node->id];
    const int axis = scan->with.axis;
    int64_t fewest = INT64_MAX;
    MF_WALK (walk, interpreter, mf_space_of(&node->shape)) {
        const int64_t at = walk.place.at[axis];
        const int64_t steps = mf_runs_backward(scan)
                                  ? mf_size_at(interpreter, node->shape.axes[axis], &walk.place) - 1 - at
                                  : at;
        if (!isfinite(interpreter->values[node->id][walk.count]) && steps < fewest)
            fewest = steps;
    }
    return fewest;
}

/* Harm goes round a scan, so there an argument may have it from the node itself. */
static bool may_be_cause(const mf_interpreter *interpreter, const mf_node *node, const mf_node *arg)
{
    const mf_node *scan = interpreter->scans.scan[node->id];
    return !scan || interpreter->scans.scan[arg->id] != scan ||
           steps_to_harm(interpreter, arg) <= steps_to_harm(interpreter, node);
}

/* Follows the worst argument back, as long as it is at least as bad as `least`. A constant is shared among
 * lines, so the line that uses it gets the blame. */
static const mf_node *where_it_began(const mf_interpreter *interpreter, const mf_node *node,
                                     const health *all, health least)
{
    for (;;) {
        const mf_node *worst = interpreter->scans.next[node->id];
        for (int at = 0; at < node->arg_count; at++) {
            const mf_node *arg = node->args[at];
            if (all[arg->id] >= least && (!worst || all[arg->id] > all[worst->id]) &&
                may_be_cause(interpreter, node, arg))
                worst = arg;
        }
        if (!worst || worst->op->is_anonymous)
            return node;
        node = worst;
    }
}

static bool is_loss(const mf_result *result)
{
    return !result->old && strcmp(result->name, "loss") == 0;
}

bool mf_check_finite(const mf_oracle *oracle, mf_error *error)
{
    const mf_graph *graph = oracle->graph;
    health *all = MF_NEW(graph->pool, health, graph->nodes.count);
    MF_EACH (mf_node *, node, graph->nodes)
        all[(*node)->id] = health_of(&oracle->interpreter, *node, all);
    const mf_result *bad = NULL;
    MF_EACH (const mf_result, result, oracle->results) {
        const bool trains =
            result->old || is_loss(result) || strncmp(result->name, "grad.", strlen("grad.")) == 0;
        if (all[result->node->id] > (trains ? FINITE : DELIBERATE) && (!bad || is_loss(result)))
            bad = result;
    }
    if (!bad)
        return true;
    const mf_node *start = where_it_began(&oracle->interpreter, bad->node, all,
                                          all[bad->node->id] == DELIBERATE ? DELIBERATE : OVERFLOWED);
    return mf_fail_at(error, &start->origin, "%s\"%s\" is not finite: it began here, where %s %s %s",
                      bad->old ? "the update of " : "", bad->name, mf_describe_node(graph, start),
                      start->arg_count ? "gives" : "holds",
                      all[start->id] == NOT_A_NUMBER ? "NaN" : "an infinity");
}
