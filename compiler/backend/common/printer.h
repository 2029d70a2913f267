/* Prints one kernel's expressions as statements.
 *
 * A target opens loops, and after each asks for what has become ready. So every value is computed in the
 * outermost loop that it can be. If one loop runs a vector at a time, whatever depends on it is a vector. */
#ifndef MF_BACKEND_COMMON_PRINTER_H
#define MF_BACKEND_COMMON_PRINTER_H

#include "backend/common/source.h"

#define MF_PASSED_SIZE "size"

typedef struct {
    const mf_expr *expr;
    const char *text;
} mf_binding;

typedef struct {
    mf_source_text *source;
    mf_writer *writer;
    mf_pool *pool;
    const mf_kernel *kernel;
    const char **arguments;     /* their names */
    const char **keys;          /* the names of the random streams' keys */
    const char **salts;         /* and of the parameters that they are made from */
    const mf_loop *passed_loop; /* whose extent is the parameter MF_PASSED_SIZE, or NULL */

    mf_names names;
    MF_LIST(mf_binding) bindings; /* loop variables, and expressions that are in variables */
    unsigned open;                /* the loops that we are inside, as in mf_expr.loops */
    int vector;                   /* the variable of the loop that runs by vectors, or MF_NO_VECTORS */
    unsigned down_columns;        /* a bit for each open loop whose loads prefetch: see MF_PREFETCHING_WALK */
    bool by_lanes;                /* we are inside a loop over `lane` */

    mf_expr_list roots, exprs; /* the current ones */
    const mf_nest *nest;       /* that they come from, or NULL */
} mf_printer;

/* What to go back to when a block ends. */
typedef struct {
    int names, bindings;
    unsigned open;
} mf_scope;

/* signature.c */

mf_printer mf_start_printer(mf_source_text *source, const mf_kernel *kernel);

/* The comment that names the kernel's Lua lines and its buffers. */
void mf_write_kernel_comment(mf_printer *printer);

/* The comment that says what one of its nests computes. */
void mf_write_nest_comment(mf_printer *printer, const mf_nest *nest);

/* The arguments that a caller passes: those that are written, then the rest. */
typedef MF_LIST(int) mf_argument_indices;
mf_argument_indices mf_passed_arguments(mf_pool *pool, const mf_kernel *kernel);

/* Its parameters. A twin's call fits the same ones. */
typedef struct {
    const char *step_type;
    const char *read, *written; /* what follows the star of a pointer */
} mf_parameter_style;
const char *mf_parameter_list(const mf_printer *printer, mf_parameter_style style);

const char *mf_element_type(const mf_argument *argument);

/* The keys of its random streams. */
void mf_write_keys(mf_printer *printer);

/* The arrays that hold one row of each local that is not a scalar. */
void mf_write_locals(mf_printer *printer, const char *qualifiers);

/* statements.c */

mf_scope mf_enter_scope(const mf_printer *printer);
void mf_leave_scope(mf_printer *printer, mf_scope scope);

/* Names a loop's variable, and counts the loop as open. The caller writes the loop itself. */
const char *mf_open_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint);
const char *mf_loop_name_hint(const mf_printer *printer, const mf_loop *loop, bool is_last);

/* The first two make the roots, and all that they need, the current expressions. mf_write_ready then declares
 * those of them that depend only on open loops. */
void mf_take_roots(mf_printer *printer, mf_expr_list roots);
void mf_take_nest(mf_printer *printer, const mf_nest *nest);
void mf_write_ready(mf_printer *printer);

/* Declares the sizes of the outer loop's example, which serve every nest, from the current expressions. */
void mf_write_example_sizes(mf_printer *printer);

mf_expr_list mf_current_reductions(const mf_printer *printer);
const char *mf_accumulator_kind(const mf_printer *printer, const mf_expr *reduction); /* as "int_sum" */
const char *mf_name_accumulator(mf_printer *printer, const mf_expr *reduction);

/* Declares a running value for each. */
typedef MF_LIST(mf_binding) mf_accumulators;
mf_accumulators mf_start_accumulators(mf_printer *printer, mf_expr_list reductions);

/* Declares a variable for an expression, whose value the caller has spelt out. */
void mf_write_variable(mf_printer *printer, const mf_expr *expr, const char *text);
void mf_bind(mf_printer *printer, const mf_expr *expr, const char *text);

void mf_write_stores(mf_printer *printer, const mf_store *stores, int count);

/* The store of a nest that sorts, as a call of `routine`. */
void mf_write_sort(mf_printer *printer, const mf_nest *nest, const char *routine);

/* steps.c, for scans */

/* A phase is one product, or all the nests between two products. This moves to the next phase, starting from
 * {0}, and gives false at the end. */
bool mf_next_phase(const mf_kernel *kernel, mf_nest_range *phase);

/* Declares an array for each local, with a row for each slot. Gives the arrays' names by argument, with NULL
 * for an argument that is not a local. */
const char *const *mf_write_slots(mf_printer *printer, const char *qualifiers, int slots);

/* Opens the outer loop at one row, and points the locals that a phase uses at their slot. */
void mf_start_step(mf_printer *printer, mf_nest_range phase, const char *row, const char *slot,
                   const char *const *stores);

/* `rows_type` goes before the braces that describe an operand. */
void mf_write_step_product(mf_printer *printer, const mf_nest *nest, const char *rows_type,
                           const char *const *stores, const char *weights);

/* spelling.c */

const char *mf_bound_text(const mf_printer *printer, const mf_expr *expr); /* or NULL */
bool mf_varies(const mf_printer *printer, const mf_expr *expr);            /* from lane to lane */

/* How an index moves from lane to lane, or NULL if it jumps about. */
mf_expr *mf_lane_stride(const mf_printer *printer, mf_expr *index);

/* The mf_runs that an address goes through from lane to lane, or NULL. */
const char *mf_spell_runs(const mf_printer *printer, mf_dtype dtype, mf_expr *address);

/* Whether a vector must be filled in a lane at a time. mf_spell then gives one lane. */
bool mf_needs_lanes(const mf_printer *printer, const mf_expr *expr);

const char *mf_spell(const mf_printer *printer, const mf_expr *expr);
const char *mf_spell_as_vector(const mf_printer *printer, const mf_expr *expr);
const char *mf_variable_name(const mf_printer *printer, int variable); /* of an open loop */
const char *mf_spell_matrix(const mf_printer *printer,
                            const mf_matrix *matrix); /* a pointer and two strides */
const char *mf_spell_pointer(const mf_printer *printer, int argument, const mf_expr *address);

#endif
