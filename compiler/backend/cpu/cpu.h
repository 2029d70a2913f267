/* The C back end: it prints each kernel as its schedule says. */
#ifndef MF_BACKEND_CPU_CPU_H
#define MF_BACKEND_CPU_CPU_H

#include "backend/common/printer.h"
#include "backend/loaded.h"

/* Opens a loop from `first` to `end`, by vectors if it is the printer's vector loop. */
mf_scope mf_open_c_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint, const char *first,
                        const char *end);
void mf_close_c_loop(mf_printer *printer, mf_scope scope);

/* Opens the kernel's outer loop, or this thread's share of it if the schedule says so. */
mf_scope mf_open_outer_loop(mf_printer *printer);

/* Opens a loop over this thread's part of [0, end). */
mf_scope mf_open_shared_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint,
                             const char *end);

/* Declares this thread's part of [0, end), cut at multiples of `grain`, and gives its name. */
const char *mf_write_share(mf_printer *printer, const char *end, const char *grain);

void mf_write_c_nest(mf_printer *printer, const mf_nest *nest);
void mf_write_c_scatter_by_rows(mf_printer *printer, const mf_nest *nest, const char *own_rows);
void mf_write_c_nests(mf_printer *printer, mf_nest_range nests);

/* The bodies of kernels. */
void mf_write_c_map(mf_printer *printer);
void mf_write_c_rows(mf_printer *printer);
void mf_write_c_product(mf_printer *printer);
void mf_write_c_packing(mf_printer *printer);
void mf_write_c_grouped(mf_printer *printer);
void mf_write_c_scan(mf_printer *printer);
void mf_write_c_attention(mf_printer *printer);

/* kernel.c */

void mf_write_c_kernel(mf_printer *printer, const char *name);

/* The call of it that its mf_kernel_entry makes. */
const char *mf_call_from_entry(const mf_printer *printer, const char *name);

/* As mf_kernel_call and mf_program have them. */
bool mf_needs_no_barrier(const mf_plan *plan, const mf_kernel *kernel);
mf_blas_need mf_blas_need_of(const mf_plan *plan, const mf_settings *settings);

/* A declaration that stops the C compiler unless its flags are those of the instruction set. */
const char *mf_lanes_assertion(mf_pool *pool, mf_isa isa);

/* load.c */
mf_code_loader mf_load_c_code;

#endif
