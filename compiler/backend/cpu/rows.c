/* Map and row kernels in C. */
#include <inttypes.h>

#include "backend/cpu/cpu.h"

static void write_row(mf_printer *printer)
{
    mf_write_locals(printer, "");
    mf_write_c_nests(printer, mf_all_nests(printer->kernel));
}

static void leave_if_unshared(mf_printer *printer)
{
    if (printer->kernel->schedule.cpu.share != MF_FIRST_TAKES_ALL)
        return;
    mf_line(printer->writer, "if (!mf_is_first_thread(step))");
    mf_line(printer->writer, "    return;");
}

void mf_write_c_map(mf_printer *printer)
{
    leave_if_unshared(printer);
    printer->open = 1U << MF_OUTER_VARIABLE;
    mf_write_c_nest(printer, &printer->kernel->nests.items[0]);
}

static void write_scatter_into_copies(mf_printer *printer)
{
    const mf_kernel *kernel = printer->kernel;
    const char **name = &printer->arguments[kernel->nests.items[0].stores.items[0].argument], *table = *name;
    *name = mf_new_name(printer->pool, &printer->names, "own_copy");
    mf_line(printer->writer, "float %s[%" PRId64 "];", *name, kernel->table_elements);
    MF_EACH (mf_nest, nest, kernel->nests)
        mf_write_c_nest(printer, nest);
    mf_line(printer->writer, "mf_add_up_copies(%s, %s, %" PRId64 ", step);", table, *name,
            kernel->table_elements);
}

static void write_scatter_by_rows(mf_printer *printer)
{
    const mf_nest_range nests = mf_all_nests(printer->kernel);
    mf_write_c_nest(printer, nests.first);
    mf_line(printer->writer, "mf_barrier(step);");
    const char *own_rows = mf_write_share(printer, mf_spell(printer, printer->kernel->table_rows), "1");
    for (const mf_nest *nest = nests.first + 1; nest < nests.end; nest++)
        mf_write_c_scatter_by_rows(printer, nest, own_rows);
}

void mf_write_c_rows(mf_printer *printer)
{
    const mf_kernel *kernel = printer->kernel;
    const mf_thread_share share = kernel->schedule.cpu.share;
    if (share == MF_SHARE_BY_COPIES || share == MF_SHARE_BY_ROWS) {
        printer->open = 1U << MF_OUTER_VARIABLE;
        (share == MF_SHARE_BY_COPIES ? write_scatter_into_copies : write_scatter_by_rows)(printer);
        return;
    }
    leave_if_unshared(printer);
    if (kernel->outer.axis_count == 0) {
        printer->open = 1U << MF_OUTER_VARIABLE;
        write_row(printer);
        return;
    }
    mf_take_roots(printer, mf_kernel_roots(kernel));
    mf_write_ready(printer);
    const mf_scope scope = mf_open_outer_loop(printer);
    mf_write_example_sizes(printer);
    write_row(printer);
    mf_close_c_loop(printer, scope);
}
