/* Compiled code reports only the kind of a fault. The interpreter knows the node, but is far slower, so it
 * computes only the nodes that can raise one, and the integers that they read. Their floats stay 0. */
#include "model/graph/faults.h"

#include <inttypes.h>

#include "ir/graph/walk.h"
#include "ir/ops/ops.h"
#include "model/graph/workload.h"
#include "moonfuse/faults.h"

/* Of all the values that are computed: 256 MB of doubles. Past it, an error would keep the user waiting. */
enum { MOST_ELEMENTS = 1 << 25 };

bool mf_fail_at_fault(const mf_interpreter *interpreter, mf_error *error)
{
    const mf_node *node = interpreter->faulty;
    if (!interpreter->bad_index.is_known)
        return mf_fail_at(error, &node->origin, "%s: %s", node->op->name, node->op->complaint);
    return mf_fail_at(error, &node->origin, "%s: %s: %" PRId64 " is outside [0, %" PRId64 ")", node->op->name,
                      node->op->complaint, interpreter->bad_index.value, interpreter->bad_index.limit);
}

/* A gradient's indices are those of the forward pass, whose fault comes first. */
static bool can_raise_fault(const mf_node *node)
{
    return node->op->complaint && !node->origin.backward;
}

static bool *find_needed(const mf_graph *graph)
{
    bool *needed = MF_NEW(graph->pool, bool, graph->nodes.count);
    MF_EACH (mf_node *, node, graph->nodes)
        for (int at = 0; can_raise_fault(*node) && at < (*node)->arg_count; at++)
            needed[(*node)->args[at]->id] |= (*node)->args[at]->dtype == MF_INT;
    mf_mark_ancestors(graph, needed);
    MF_EACH (mf_node *, node, graph->nodes)
        needed[(*node)->id] |= can_raise_fault(*node);
    return needed;
}

static bool needs_scan(const mf_interpreter *interpreter, const bool *needed)
{
    for (int id = 0; id < interpreter->graph->nodes.count; id++)
        if (needed[id] && interpreter->scans.scan[id])
            return true;
    return false;
}

/* With no marks, of every node. */
static int64_t count_elements(const mf_interpreter *interpreter, const bool *marks)
{
    int64_t count = 0;
    MF_EACH (mf_node *, node, interpreter->graph->nodes)
        count += !marks || marks[(*node)->id] ? mf_elements_of(interpreter, *node) : 0;
    return count;
}

/* With no marks, every declared node. */
static void load_declared(mf_interpreter *interpreter, const mf_faulty_step *faulty, const bool *marks)
{
    MF_EACH (mf_node *, node, interpreter->graph->declared) {
        const mf_buffer *declared = (*node)->with.declared;
        const mf_tensor *tensor = mf_find_tensor(
            declared->role == MF_INPUT ? &faulty->batch->columns : faulty->weights, declared->name);
        if (!tensor || !mf_same_shape(&tensor->shape, &(*node)->shape) || (marks && !marks[(*node)->id]))
            continue;
        for (int64_t at = 0; at < tensor->count; at++)
            interpreter->values[(*node)->id][at] = mf_element(tensor, at);
    }
}

/* A scan runs whole or not at all, so a fault that depends on one takes the whole graph. */
static void interpret_until_fault(mf_interpreter *interpreter, const mf_faulty_step *faulty)
{
    const bool *needed = find_needed(interpreter->graph);
    needed = needs_scan(interpreter, needed) ? NULL : needed;
    if (count_elements(interpreter, needed) > MOST_ELEMENTS)
        return;
    load_declared(interpreter, faulty, needed);
    if (!needed) {
        mf_interpret(interpreter);
        return;
    }
    MF_EACH (mf_node *, node, interpreter->graph->nodes)
        if (needed[(*node)->id] && !mf_is_declared(*node) && !interpreter->faulty)
            mf_interpret_node(interpreter, *node);
}

void mf_locate_fault(const mf_faulty_step *faulty, mf_error *error)
{
    const mf_step *step = faulty->step;
    mf_error found;
    const mf_graph *graph =
        step->faults & ~MF_NOT_FINITE ? mf_reference_graph(faulty->graph, faulty->purpose, &found) : NULL;
    if (!graph)
        return;
    mf_interpreter interpreter = {.graph = graph,
                                  .sizes = faulty->batch->sizes,
                                  .seed = step->seed,
                                  .step_number = step->number,
                                  .total_steps = step->total_steps};
    if (mf_open_interpreter(&interpreter, &found))
        interpret_until_fault(&interpreter, faulty);
    if (interpreter.faults & step->faults) {
        mf_fail_at_fault(&interpreter, &found);
        mf_fail(error, "%s\n%s", error->message, found.message);
    }
    mf_close_interpreter(&interpreter);
    mf_free_pool(graph->pool);
}
