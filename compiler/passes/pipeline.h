/* From a script's graph to the plan of one program. */
#ifndef MF_PASSES_PIPELINE_H
#define MF_PASSES_PIPELINE_H

#include "ir/loops/plan.h"
#include "passes/target.h"

typedef enum {
    MF_INFER,         /* the outputs, without dropout */
    MF_EVALUATE,      /* the same, "loss", and "metric.NAME" for each metric */
    MF_DIFFERENTIATE, /* with dropout: the outputs, "loss", and "grad.NAME" for each trained parameter */
    MF_TRAIN,         /* with dropout: "loss", and the update in place */
    MF_SCORE,         /* as MF_EVALUATE, without the script's outputs */
} mf_purpose;

/* "infer", "evaluate", "differentiate", "train" or "score". */
const char *mf_purpose_name(mf_purpose purpose);

/* Whether mf_pass_options.dump_after may have this value. */
bool mf_is_pass_name(const char *name);

typedef struct {
    bool fuse;
    bool fixes_weights;     /* nothing else will change the weights while a runner of the program is open */
    const char *dump_after; /* a pass whose result goes to standard error, "all", or NULL */
} mf_pass_options;

/* The graph that a purpose means, with its gradients and nothing optimised. Every result, the loss too, is
 * among its outputs. It lives in the source's pool, as does a plan. */
mf_graph *mf_reference_graph(const mf_graph *source, mf_purpose purpose, mf_error *error);

mf_plan *mf_make_plan(const mf_graph *source, mf_purpose purpose, const mf_target *target,
                      mf_pass_options options, mf_error *error);

/* Frees a plan before its source is, with all that was allocated in its pool. */
void mf_free_plan(mf_plan *plan);

#endif
