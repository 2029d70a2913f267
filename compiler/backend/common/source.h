/* The parts of a generated file that do not depend on its target. */
#ifndef MF_BACKEND_COMMON_SOURCE_H
#define MF_BACKEND_COMMON_SOURCE_H

#include "backend/common/names.h"
#include "base/writer.h"
#include "ir/loops/plan.h"

/* A file being written, and what it calls things. */
typedef struct {
    mf_writer writer;
    mf_pool *pool;
    const mf_plan *plan;
    const char *counts[MF_MAX_COUNTS]; /* enumerators, by index */
    const char **packings;             /* the same */
    const char **buffers;              /* by index */
    const char **kernels;              /* functions, by index; twins have the same */
    const char **literals;             /* arrays, by node id */
    mf_names globals;
    bool is_anonymous; /* it has none of the script's names or lines: see mf_start_anonymous_source */
    bool overflow_is_undefined; /* for the language's own operators on integers */
} mf_source_text;

/* naming.c */
mf_source_text mf_start_source(const mf_plan *plan, mf_pool *pool, FILE *out);

/* For printing single kernels whose text must depend only on what they compute. It names no buffers, kernels
 * or literals, and counts and packings go by their numbers. */
mf_source_text mf_start_anonymous_source(const mf_plan *plan, mf_pool *pool, FILE *out);

/* The C name of a plan's mf_program: GRAPH_PURPOSE, with "_unfused" after it if so. */
const char *mf_program_symbol(const mf_plan *plan);

/* A dotted name without its first parts: "d_encoder.layer.3.attention.output.dense.weight" gives
 * "d_attention.output.dense.weight". That suits a kernel, which often serves all the layers. */
const char *mf_shortened(mf_pool *pool, const char *name);

/* What a kernel computes, in a word or two: the name of its function, unless that is taken. */
const char *mf_kernel_title(const mf_plan *plan, const mf_kernel *kernel);

/* The script's lines that a kernel computes, each once, in order. */
typedef MF_LIST(mf_origin) mf_origins;
mf_origins mf_kernel_lines(mf_pool *pool, const mf_kernel *kernel);

/* What the caller passes for an argument that is not local. */
const char *mf_passed_name(const mf_source_text *source, const mf_argument *argument);

/* tables.c */
void mf_write_enumerators(mf_source_text *source);
void mf_write_literals(mf_source_text *source, const char *qualifiers);

const char *mf_shape_initialiser(const mf_source_text *source, const mf_shape *shape);

/* The mf_program. `entry` sets the field that its target runs it by. */
void mf_write_program(mf_source_text *source, const char *symbol, const char *entry);

#endif
