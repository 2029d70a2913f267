/* What scans look like on every target. Several sequences are under way at once, each with a slot for its
 * locals. */
#include <inttypes.h>

#include "backend/common/printer.h"

bool mf_next_phase(const mf_kernel *kernel, mf_nest_range *phase)
{
    const mf_nest_range all = mf_all_nests(kernel);
    phase->first = phase->end ? phase->end : all.first;
    if (phase->first == all.end)
        return false;
    for (phase->end = phase->first + 1;
         !phase->first->product && phase->end < all.end && !phase->end->product;)
        phase->end++;
    return true;
}

const char *const *mf_write_slots(mf_printer *printer, const char *qualifiers, int slots)
{
    const char **stores = MF_NEW(printer->pool, const char *, printer->kernel->arguments.count);
    for (int index = 0; index < printer->kernel->arguments.count; index++) {
        const mf_argument *argument = &printer->kernel->arguments.items[index];
        if (argument->buffer != MF_LOCAL)
            continue;
        stores[index] = mf_new_name(printer->pool, &printer->names,
                                    mf_format(printer->pool, "all_%s", printer->arguments[index]));
        mf_line(printer->writer, "%s%s %s[%d * %" PRId64 "];", qualifiers, mf_element_type(argument),
                stores[index], slots, argument->local_elements);
    }
    return stores;
}

static bool is_used(const mf_printer *printer, mf_nest_range phase, int argument)
{
    bool used = false;
    for (const mf_nest *nest = phase.first; nest < phase.end; nest++)
        MF_EACH (mf_store, store, nest->stores)
            used |= store->argument == argument;
    MF_EACH (mf_expr *, expr, printer->exprs)
        used |= mf_reads_buffer(*expr) && (*expr)->number == argument;
    return used;
}

void mf_start_step(mf_printer *printer, mf_nest_range phase, const char *row, const char *slot,
                   const char *const *stores)
{
    const mf_kernel *kernel = printer->kernel;
    mf_expr_list roots = {0};
    for (const mf_nest *nest = phase.first; nest < phase.end; nest++)
        mf_add_nest_roots(printer->pool, nest, &roots);
    mf_take_roots(printer, roots);
    const char *name = mf_open_loop(printer, &kernel->outer, "row");
    MF_EACH (mf_expr *, expr, printer->exprs)
        if (*expr == mf_loop_variable(kernel->exprs, MF_OUTER_VARIABLE))
            mf_line(printer->writer, "const int64_t %s = %s;", name, row);
    for (int index = 0; index < kernel->arguments.count; index++)
        if (stores[index] && is_used(printer, phase, index))
            mf_line(printer->writer, "%s *%s = %s + %s * %" PRId64 ";",
                    mf_element_type(&kernel->arguments.items[index]), printer->arguments[index],
                    stores[index], slot, kernel->arguments.items[index].local_elements);
    mf_write_example_sizes(printer);
}

static const char *rows_text(const mf_printer *printer, const char *const *stores, int argument,
                             int64_t width)
{
    return mf_format(printer->pool, "{%s, %" PRId64 ", %s}",
                     stores[argument] ? stores[argument] : printer->arguments[argument], width,
                     stores[argument] ? "true" : "false");
}

void mf_write_step_product(mf_printer *printer, const mf_nest *nest, const char *rows_type,
                           const char *const *stores, const char *weights)
{
    const mf_step_product *product = nest->product;
    mf_write_nest_comment(printer, nest);
    mf_line(printer->writer, "mf_multiply_step(&scan, %s%s, %s%s, %s);", rows_type,
            rows_text(printer, stores, product->result, product->columns), rows_type,
            rows_text(printer, stores, product->left, product->depth), weights);
}
