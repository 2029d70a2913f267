/* Map and row kernels in C. */
#include <inttypes.h>

#include "backend/cpu/cpu.h"

enum { WORTH_SHARING = 4096 }; /* elements; for fewer, moving them between cores costs more than it saves */

static double work_of(const mf_kernel *kernel)
{
    double work = 0;
    MF_EACH (mf_nest, nest, kernel->nests)
        work += mf_typical_iterations(kernel, nest);
    return work;
}

/* Whether threads should share a kernel. A count may turn out much larger than is typical, so then they do.
 */
static bool is_worth_sharing(const mf_kernel *kernel)
{
    bool fixed = mf_is_constant_index(kernel->outer.extent);
    MF_EACH (mf_nest, nest, kernel->nests)
        MF_EACH (mf_loop, loop, nest->loops)
            fixed = fixed && mf_is_constant_index(loop->extent);
    return !fixed || work_of(kernel) >= WORTH_SHARING;
}

static void write_row(mf_printer *printer, const mf_settings *settings)
{
    mf_write_locals(printer, "");
    mf_write_c_nests(printer, mf_all_nests(printer->kernel), settings);
}

static void leave_to_first_thread(mf_printer *printer)
{
    mf_line(printer->writer, "if (!mf_is_first_thread(step))");
    mf_line(printer->writer, "    return;");
}

void mf_write_c_map(mf_printer *printer, const mf_settings *settings)
{
    const mf_nest *nest = &printer->kernel->nests.items[0];
    bool shared = false;
    MF_EACH (mf_loop, loop, nest->loops)
        shared |= loop->kind == MF_FREE_LOOP && is_worth_sharing(printer->kernel);
    if (!shared)
        leave_to_first_thread(printer);
    printer->open = 1U << MF_OUTER_VARIABLE;
    mf_write_c_nest(printer, nest, settings, shared);
}

/* The copies must fit on the stack, and adding them up must cost less than sharing saves. */
static bool scatters_into_copies(const mf_kernel *kernel)
{
    enum { LARGEST_COPY = 1 << 16, TERMS_FOR_EACH = 4, FEWEST_TERMS = 1 << 14 };
    MF_EACH (mf_nest, nest, kernel->nests)
        if (nest->loops.count == 0)
            return false;
    return kernel->table_elements > 0 && kernel->table_elements <= LARGEST_COPY &&
           work_of(kernel) >= FEWEST_TERMS + TERMS_FOR_EACH * (double)kernel->table_elements;
}

static void write_scatter_into_copies(mf_printer *printer, const mf_settings *settings)
{
    const mf_kernel *kernel = printer->kernel;
    const char **name = &printer->arguments[kernel->nests.items[0].stores.items[0].argument], *table = *name;
    *name = mf_new_name(printer->pool, &printer->names, "own_copy");
    mf_line(printer->writer, "float %s[%" PRId64 "];", *name, kernel->table_elements);
    MF_EACH (mf_nest, nest, kernel->nests)
        mf_write_c_nest(printer, nest, settings, nest > kernel->nests.items);
    mf_line(printer->writer, "mf_add_up_copies(%s, %s, %" PRId64 ", step);", table, *name,
            kernel->table_elements);
}

void mf_write_c_rows(mf_printer *printer, const mf_settings *settings)
{
    const mf_kernel *kernel = printer->kernel;
    if (scatters_into_copies(kernel)) {
        printer->open = 1U << MF_OUTER_VARIABLE;
        write_scatter_into_copies(printer, settings);
        return;
    }
    const bool shared = kernel->outer.axis_count > 0 && is_worth_sharing(kernel);
    if (!shared)
        leave_to_first_thread(printer);
    if (kernel->outer.axis_count == 0) {
        printer->open = 1U << MF_OUTER_VARIABLE;
        write_row(printer, settings);
        return;
    }
    mf_take_roots(printer, mf_kernel_roots(kernel));
    mf_write_ready(printer);
    const mf_scope scope = mf_open_outer_loop(printer, shared);
    mf_write_example_sizes(printer);
    write_row(printer, settings);
    mf_close_c_loop(printer, scope);
}
