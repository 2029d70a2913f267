/* What the ops' float64 rules are written with: a walk over every point of a space, in packed order. */
#ifndef MF_IR_GRAPH_WALK_H
#define MF_IR_GRAPH_WALK_H

#include "ir/graph/interpret.h"
#include "ir/loops/space.h"

typedef struct {
    int64_t at[MF_MAX_LABELS];
} mf_coordinates;

typedef struct {
    const mf_interpreter *interpreter;
    mf_space space;
    mf_coordinates place;
    int64_t count; /* of the points before this one */
    bool done;
} mf_walk;

#define MF_WALK(walk, interpreter, space) \
    for (mf_walk walk = mf_start_walk(interpreter, space); !(walk).done; mf_advance(&(walk)))

mf_walk mf_start_walk(const mf_interpreter *interpreter, mf_space space);
void mf_advance(mf_walk *walk);

/* The size of an axis in the example that `place` is in. */
int64_t mf_size_at(const mf_interpreter *interpreter, mf_axis axis, const mf_coordinates *place);

int64_t mf_elements_of(const mf_interpreter *interpreter, const mf_node *node);
double *mf_value_at(const mf_interpreter *interpreter, const mf_node *node, const mf_coordinates *place);

void mf_note_faults(mf_interpreter *interpreter, const mf_node *node, int faults);

/* Computes one node, which starts as zeros. */
void mf_interpret_node(mf_interpreter *interpreter, const mf_node *node);

#endif
