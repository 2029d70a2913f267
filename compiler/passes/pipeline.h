/* From a script's graph to the plan of one program. */
#ifndef MF_PASSES_PIPELINE_H
#define MF_PASSES_PIPELINE_H

#include "ir/loops/plan.h"

typedef enum {
    MF_INFER,         /* the outputs, without dropout */
    MF_EVALUATE,      /* the same, and "loss" */
    MF_DIFFERENTIATE, /* with dropout: the outputs, "loss", and "grad.NAME" for each trained parameter */
    MF_TRAIN,         /* with dropout: "loss", and the update in place */
} mf_purpose;

/* "infer", "evaluate", "differentiate" or "train". */
const char *mf_purpose_name(mf_purpose purpose);

/* Whether mf_target.dump_after may have this value. */
bool mf_is_pass_name(const char *name);

/* A matrix product, at typical sizes. */
typedef struct {
    double batches, rows, columns, depth;
    bool batched; /* it has batch axes, however short */
    bool left_is_transposed;
} mf_product_size;

/* What the passes ask of a back end. */
typedef struct mf_target {
    bool fuse;
    /* Whether a library computes this product. One that does has no epilogue. */
    bool (*uses_library)(const struct mf_target *target, mf_product_size size);
    /* Each nest gets at most one loop of each kind, since every loop that is shared out needs a level of
     * threads to itself. A scatter's nests also name their rows: see mf_nest.row. */
    bool flat_loops;
    bool many_threads; /* thousands, which a batch's examples would not keep busy: see mf_split_long_sum */
    bool copies_for_library; /* it outruns tiles by more than it costs to put a large operand in its order */
    bool library_takes_bfloat16; /* see round.c */
    bool cheap_scatters;         /* an iteration costs little more than its additions, and may claim a slot */
    int panel_width;             /* the columns of a scan's weights that lie together in memory */
    double enough_rows;          /* for a row kernel to keep all threads busy, however heavy its rows */
    double small_update;         /* the most elements of an update that shares a kernel with others */
    int kernels_at_once; /* about how many later kernels may run beside one, unless they take its memory */

    const void *settings;   /* the back end's own */
    const char *dump_after; /* a pass whose result goes to standard error, "all", or NULL */
} mf_target;

/* The graph that a purpose means, with its gradients and nothing optimised. Every result, the loss too, is
 * among its outputs. It lives in the source's pool, as does a plan. */
mf_graph *mf_reference_graph(const mf_graph *source, mf_purpose purpose, mf_error *error);

mf_plan *mf_make_plan(const mf_graph *source, mf_purpose purpose, const mf_target *target, mf_error *error);

#endif
