/* Runs each op's float64 rule in turn. Nothing here is shared with lowering, so that the two cannot share a
 * mistake. */
#include <stdlib.h>
#include <string.h>

#include "ir/graph/interpret_scan.h"
#include "ir/graph/walk.h"
#include "ir/ops/ops.h"

static int64_t *example_starts(const mf_interpreter *interpreter, const mf_shape *shape)
{
    const mf_counts *counts = &interpreter->graph->counts;
    const int64_t examples = mf_axis_size(counts, &interpreter->sizes, shape->axes[0], 0);
    int64_t *starts = calloc((size_t)examples + 1, sizeof *starts);
    for (int64_t example = 0; starts && example < examples; example++)
        starts[example + 1] = starts[example] + mf_block_size(counts, &interpreter->sizes, shape, example);
    return starts;
}

static bool allocate(mf_interpreter *interpreter, const mf_node *node)
{
    interpreter->values[node->id] = calloc((size_t)mf_elements_of(interpreter, node) + 1, sizeof(double));
    if (!interpreter->values[node->id])
        return false;
    if (!mf_has_ragged(&interpreter->graph->counts, &node->shape))
        return true;
    interpreter->starts[node->id] = example_starts(interpreter, &node->shape);
    return interpreter->starts[node->id] != NULL;
}

bool mf_open_interpreter(mf_interpreter *interpreter, mf_error *error)
{
    const mf_graph *graph = interpreter->graph;
    interpreter->scans = mf_find_scans(graph);
    interpreter->values = MF_NEW(graph->pool, double *, graph->nodes.count);
    interpreter->starts = MF_NEW(graph->pool, int64_t *, graph->nodes.count);
    MF_EACH (mf_node *, node, graph->nodes)
        if (!allocate(interpreter, *node)) {
            mf_close_interpreter(interpreter);
            return mf_fail_at(error, &(*node)->origin, "the interpreter has no memory for %s",
                              mf_type_text(&graph->counts, (*node)->dtype, &(*node)->shape).text);
        }
    return true;
}

static void clear(const mf_interpreter *interpreter, const mf_node *node)
{
    memset(interpreter->values[node->id], 0, (size_t)mf_elements_of(interpreter, node) * sizeof(double));
}

void mf_interpret(mf_interpreter *interpreter)
{
    const mf_scans *scans = &interpreter->scans;
    const int count = interpreter->graph->nodes.count;
    interpreter->faults = 0;
    interpreter->faulty = NULL;
    interpreter->bad_index.is_known = false;
    for (int at = 0; at < count;) {
        const int first = at;
        const mf_node *node = scans->order[at];
        if (scans->scan[node->id]) {
            while (at < count && scans->scan[scans->order[at]->id] == node)
                clear(interpreter, scans->order[at++]);
            mf_interpret_scan(interpreter, &scans->order[first], at - first);
            continue;
        }
        at++;
        if (!mf_is_declared(node)) {
            clear(interpreter, node);
            mf_interpret_node(interpreter, node);
        }
    }
}

void mf_close_interpreter(mf_interpreter *interpreter)
{
    for (int id = 0; interpreter->values && id < interpreter->graph->nodes.count; id++) {
        free(interpreter->values[id]);
        free(interpreter->starts[id]);
    }
    interpreter->values = NULL;
}
