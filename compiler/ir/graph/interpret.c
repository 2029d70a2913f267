/* Runs each op's float64 rule in turn. Nothing here is shared with lowering, so that the two cannot share a
 * mistake. */
#include <stdlib.h>
#include <string.h>

#include "ir/graph/walk.h"
#include "ir/ops/ops.h"

int64_t mf_size_at(const mf_interpreter *interpreter, mf_axis axis, const mf_coordinates *place)
{
    return mf_axis_size(&interpreter->graph->counts, &interpreter->sizes, axis, place->at[0]);
}

static bool example_is_empty(const mf_walk *walk)
{
    for (int at = 1; at < walk->space.rank; at++)
        if (mf_size_at(walk->interpreter, walk->space.axes[at], &walk->place) == 0)
            return true;
    return false;
}

static void skip_empty_examples(mf_walk *walk)
{
    const int64_t examples = mf_size_at(walk->interpreter, walk->space.axes[0], &walk->place);
    while (walk->place.at[0] < examples && example_is_empty(walk))
        walk->place.at[0]++;
    walk->done = walk->place.at[0] == examples;
}

mf_walk mf_start_walk(const mf_interpreter *interpreter, mf_space space)
{
    if (space.rank == 0)
        space = (mf_space){1, {1}};
    mf_walk walk = {.interpreter = interpreter, .space = space};
    skip_empty_examples(&walk);
    return walk;
}

void mf_advance(mf_walk *walk)
{
    walk->count++;
    for (int at = walk->space.rank - 1; at > 0; at--) {
        if (++walk->place.at[at] < mf_size_at(walk->interpreter, walk->space.axes[at], &walk->place))
            return;
        walk->place.at[at] = 0;
    }
    walk->place.at[0]++;
    skip_empty_examples(walk);
}

int64_t mf_elements_of(const mf_interpreter *interpreter, const mf_node *node)
{
    return mf_element_count(&interpreter->graph->counts, &interpreter->sizes, &node->shape);
}

double *mf_value_at(const mf_interpreter *interpreter, const mf_node *node, const mf_coordinates *place)
{
    const int64_t *starts = interpreter->starts[node->id];
    int64_t offset = 0;
    for (int at = starts ? 1 : 0; at < node->shape.rank; at++)
        offset = offset * mf_size_at(interpreter, node->shape.axes[at], place) + place->at[at];
    return interpreter->values[node->id] + (starts ? starts[place->at[0]] : 0) + offset;
}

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

void mf_note_faults(mf_interpreter *interpreter, const mf_node *node, int faults)
{
    interpreter->faults |= faults;
    if (faults && !interpreter->faulty)
        interpreter->faulty = node;
}

void mf_interpret_node(mf_interpreter *interpreter, const mf_node *node)
{
    double *values = interpreter->values[node->id];
    node->op->interpret(interpreter, node, values);
    const int64_t count =
        interpreter->round && node->dtype == MF_FLOAT ? mf_elements_of(interpreter, node) : 0;
    for (int64_t at = 0; at < count; at++)
        values[at] =
            node->arg_count > 0 ? interpreter->round(values[at], interpreter->rounding) : (float)values[at];
}

void mf_interpret(mf_interpreter *interpreter)
{
    const mf_scans *scans = &interpreter->scans;
    const int count = interpreter->graph->nodes.count;
    interpreter->faults = 0;
    interpreter->faulty = NULL;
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
        if (node->op != &mf_declared_op) {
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
