/* Finds the line of a script at which a step raised a fault, such as an index out of range. */
#ifndef MF_MODEL_GRAPH_FAULTS_H
#define MF_MODEL_GRAPH_FAULTS_H

#include "ir/graph/interpret.h"
#include "moonfuse/batch.h"
#include "passes/pipeline.h"

/* Fails at the line of the interpreter's first fault, which it must have. */
bool mf_fail_at_fault(const mf_interpreter *interpreter, mf_error *error);

typedef struct {
    const mf_graph *graph; /* the script's */
    mf_purpose purpose;
    const mf_tensors *weights;
    const mf_batch *batch;
    const mf_step *step; /* with its faults */
} mf_faulty_step;

/* Adds the line to the step's error, if the interpreter can find it quickly. */
void mf_locate_fault(const mf_faulty_step *faulty, mf_error *error);

#endif
