/* One kernel in C, and how it is called. A whole file (file.c) and a unit of compilation (load.c) share
 * these. */
#include "backend/cpu/cpu.h"

void mf_write_c_kernel(mf_printer *printer, const char *name)
{
    static void (*const write_body[])(mf_printer *) = {
        [MF_MAP_KERNEL] = mf_write_c_map,         [MF_ROW_KERNEL] = mf_write_c_rows,
        [MF_PRODUCT_KERNEL] = mf_write_c_product, [MF_PACK_KERNEL] = mf_write_c_packing,
        [MF_SCAN_KERNEL] = mf_write_c_scan,       [MF_ATTENTION_KERNEL] = mf_write_c_attention,
        [MF_GROUPED_KERNEL] = mf_write_c_grouped};
    mf_write_kernel_comment(printer);
    mf_line(printer->writer, "MF_KERNEL %s(%s%s)", name,
            mf_parameter_list(printer, (mf_parameter_style){"mf_step", "restrict ", "restrict "}),
            printer->passed_loop ? ", int64_t " MF_PASSED_SIZE : "");
    mf_open_block(printer->writer, "%s", "");
    mf_write_keys(printer);
    write_body[printer->kernel->skeleton](printer);
    mf_close_block(printer->writer, "");
}

const char *mf_call_from_entry(const mf_printer *printer, const char *name)
{
    const int pointers = mf_passed_arguments(printer->pool, printer->kernel).count;
    const int numbers = printer->kernel->salts.count + (printer->passed_loop != NULL);
    mf_text text;
    FILE *out = mf_start_text(&text);
    fprintf(out, "%s(step", name);
    for (int at = 0; at < pointers; at++)
        fprintf(out, ", pointers[%d]", at);
    for (int at = 0; at < numbers; at++)
        fprintf(out, ", numbers[%d]", at);
    fputc(')', out);
    return mf_finish_text(printer->pool, &text);
}

/* Updates read nothing of each other's, and the first thread waits for nobody between two kernels that it
 * runs alone. */
bool mf_needs_no_barrier(const mf_plan *plan, const mf_kernel *kernel)
{
    const ptrdiff_t index = kernel - plan->kernels.items;
    if (index + 1 == plan->kernels.count)
        return false;
    return index >= plan->first_update || (kernel[0].schedule.cpu.share == MF_FIRST_TAKES_ALL &&
                                           kernel[1].schedule.cpu.share == MF_FIRST_TAKES_ALL);
}

mf_blas_need mf_blas_need_of(const mf_plan *plan, const mf_settings *settings)
{
    return !mf_needs_blas(plan)               ? MF_NO_BLAS
           : settings->blas == MF_BLAS_ALWAYS ? MF_BLAS_REQUIRED
                                              : MF_BLAS_IF_FAST;
}

const char *mf_lanes_assertion(mf_pool *pool, mf_isa isa)
{
    return mf_format(pool, "_Static_assert(MF_LANES == %d, \"compile this file with the flags for %s\");",
                     mf_isa_lanes(isa), mf_isa_name(isa));
}
