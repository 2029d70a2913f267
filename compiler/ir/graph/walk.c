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
        values[at] = interpreter->round(interpreter->context, node, values[at]);
}
