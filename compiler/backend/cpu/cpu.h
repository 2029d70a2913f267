/* The C back end: how the loop IR is given to vector lanes and threads. */
#ifndef MF_BACKEND_CPU_CPU_H
#define MF_BACKEND_CPU_CPU_H

#include "backend/common/printer.h"
#include "backend/compile.h"

/* The variable of the loop that is cheapest to run by vectors, or MF_NO_VECTORS if none can be. */
int mf_choose_vector_loop(const mf_kernel *kernel, const mf_nest *nest, int lanes);

/* Opens a loop from `first` to `end`, by vectors if it is the printer's vector loop. */
mf_scope mf_open_c_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint, const char *first,
                        const char *end);
void mf_close_c_loop(mf_printer *printer, mf_scope scope);

/* Opens the kernel's outer loop, with all its roots current. If it is shared, a thread takes only its part.
 */
mf_scope mf_open_outer_loop(mf_printer *printer, bool shared);

/* Opens a loop over this thread's part of [0, end). */
mf_scope mf_open_shared_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint,
                             const char *end);

/* Declares this thread's part of [0, end), cut at multiples of `grain`, and gives its name. */
const char *mf_write_share(mf_printer *printer, const char *end, const char *grain);

/* If it is shared, a thread takes only its part of the first loop. */
void mf_write_c_nest(mf_printer *printer, const mf_nest *nest, const mf_settings *settings, bool shared);
void mf_write_c_nests(mf_printer *printer, mf_nest_range nests, const mf_settings *settings);

/* The bodies of kernels. */
void mf_write_c_map(mf_printer *printer, const mf_settings *settings);
void mf_write_c_rows(mf_printer *printer, const mf_settings *settings);
void mf_write_c_product(mf_printer *printer, const mf_settings *settings);
void mf_write_c_scan(mf_printer *printer, const mf_settings *settings);
void mf_write_c_attention(mf_printer *printer, const mf_settings *settings);

/* The functions that a file's product kernels call. */
void mf_write_c_tiles(mf_source_text *source, const mf_settings *settings);

int mf_widest_tile(mf_isa isa); /* in vectors */
bool mf_c_uses_library(const mf_target *target, mf_product_size size);

/* What the passes need to know of this target. */
mf_target mf_c_target(mf_isa isa);

/* As mf_load_plans. */
bool mf_load_c_plans(mf_plan *const *plans, int count, const mf_settings *settings,
                     const mf_program **programs, mf_error *error);

#endif
