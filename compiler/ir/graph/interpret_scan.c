/* Interprets a scan: for each sequence, each step and each node, the op's own rule runs on copies of that one
 * step. */
#include <stdlib.h>
#include <string.h>

#include "ir/graph/interpret_scan.h"
#include "ir/graph/walk.h"
#include "ir/ops/contraction.h"

/* A node at one step. Axes that the step decides have width 1, and the other counts are widths too. */
typedef struct {
    mf_node node;
    const mf_node *whole;
    mf_coordinates corner; /* in the whole */
    bool is_whole;         /* the step decides none of its axes */
} piece;

/* Which of the step's axes an axis of an argument is, or -1. The node itself is argument -1. */
static int step_axis_of(const mf_node *node, int which, int axis, int step_axes)
{
    int found = axis;
    if (which >= 0 && mf_is_product(node))
        found = mf_letter_at(node->with.labels->result, node->with.labels->operands[which][axis]);
    else if (which >= 0 && node->op->shared_axes && axis >= node->op->shared_axes(node, which))
        found = -1;
    return found < step_axes ? found : -1;
}

static piece cut(const mf_interpreter *interpreter, const mf_node *node, int which,
                 const mf_coordinates *step, int step_axes)
{
    const mf_node *whole = which < 0 ? node : node->args[which];
    piece part = {*whole, whole, .is_whole = true};
    part.node.id = which + 1;
    for (int at = 0; at < whole->shape.rank; at++) {
        const int decided = step_axis_of(node, which, at, step_axes);
        part.node.shape.axes[at] = decided >= 0 ? 1 : mf_size_at(interpreter, whole->shape.axes[at], step);
        part.corner.at[at] = decided >= 0 ? step->at[decided] : 0;
        part.is_whole &= decided < 0;
    }
    return part;
}

static void copy_in(const mf_interpreter *interpreter, const piece *part, double *values)
{
    MF_WALK (walk, interpreter, mf_space_of(&part->node.shape)) {
        mf_coordinates place = part->corner;
        for (int at = 0; at < part->node.shape.rank; at++)
            place.at[at] += walk.place.at[at];
        values[walk.count] = *mf_value_at(interpreter, part->whole, &place);
    }
}

/* The node's own piece is in one run of memory, as the step's axes are its first. */
static void interpret_step(mf_interpreter *interpreter, const mf_node *node, const mf_coordinates *step,
                           int step_axes)
{
    mf_pool scratch = {0};
    mf_interpreter small = *interpreter;
    small.values = MF_NEW(&scratch, double *, node->arg_count + 1);
    small.starts = MF_NEW(&scratch, int64_t *, node->arg_count + 1);
    piece result = cut(interpreter, node, -1, step, step_axes);
    result.node.args = MF_NEW(&scratch, mf_node *, node->arg_count);
    for (int k = 0; k < node->arg_count; k++) {
        const piece arg = cut(interpreter, node, k, step, step_axes);
        result.node.args[k] = mf_duplicate(&scratch, &arg.node, sizeof arg.node);
        small.values[arg.node.id] = arg.is_whole
                                        ? interpreter->values[arg.whole->id]
                                        : MF_NEW(&scratch, double, mf_elements_of(interpreter, &arg.node));
        if (!arg.is_whole)
            copy_in(interpreter, &arg, small.values[arg.node.id]);
    }
    small.values[0] = mf_value_at(interpreter, node, step);
    mf_interpret_node(&small, &result.node);
    mf_note_faults(interpreter, node, small.faults);
    mf_free_pool(&scratch);
}

static void take_previous(mf_interpreter *interpreter, const mf_node *node, const mf_coordinates *step)
{
    mf_coordinates before = *step;
    before.at[node->with.axis] += mf_runs_backward(node) ? 1 : -1;
    const piece own = cut(interpreter, node, -1, step, mf_step_axes(node));
    memcpy(mf_value_at(interpreter, node, step),
           mf_value_at(interpreter, interpreter->scans.next[node->id], &before),
           (size_t)mf_elements_of(interpreter, &own.node) * sizeof(double));
}

void mf_interpret_scan(mf_interpreter *interpreter, mf_node *const *nodes, int count)
{
    const mf_node *first = nodes[0];
    const int axis = first->with.axis;
    mf_space sequences = mf_space_of(&first->shape);
    sequences.rank = axis;
    MF_WALK (walk, interpreter, sequences) {
        mf_coordinates step = walk.place;
        const int64_t length = mf_size_at(interpreter, first->shape.axes[axis], &step);
        for (int64_t done = 0; done < length; done++) {
            step.at[axis] = mf_runs_backward(first) ? length - 1 - done : done;
            for (int at = 0; at < count; at++)
                if (!mf_is_recurrent(nodes[at]))
                    interpret_step(interpreter, nodes[at], &step, axis + 1);
                else if (done > 0)
                    take_previous(interpreter, nodes[at], &step);
        }
    }
}
