/* The two ways that `explain` shows a plan. */
#ifndef MF_MODEL_TOOLS_EXPLAIN_H
#define MF_MODEL_TOOLS_EXPLAIN_H

#include "backend/compile.h"

typedef struct {
    double ready_seconds;   /* from the start until the program was loaded */
    double *kernel_seconds; /* in one step; NULL if nothing was measured */
    mf_peaks peaks;         /* zeros if they are not known */
} mf_profile;

/* `written_flops` are those of the graph before any rewrite. */
void mf_print_report(const mf_plan *plan, const mf_target *target, double written_flops,
                     const mf_profile *profile, FILE *out);

/* Of its weights, states and arena, at typical sizes. */
double mf_typical_footprint_bytes(const mf_plan *plan);

/* In Graphviz's language: kernels, joined by the buffers that pass between them. */
void mf_print_drawing(const mf_plan *plan, const double *kernel_seconds, FILE *out);

#endif
