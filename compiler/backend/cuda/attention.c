/* Attention kernels in CUDA: see moonfuse/cuda/kernel/attention.cuh. */
#include "backend/common/attention.h"
#include "backend/cuda/cuda.h"

static void write_pairs(mf_printer *printer, mf_pair_arrays arrays, const char *const *products)
{
    const mf_attention *attention = &printer->kernel->attention;
    const mf_scope scope = mf_enter_scope(printer);
    const char *list = mf_open_parameters(
        printer, (mf_lambda_parameter[]){{&attention->rows, "row"}, {&attention->keys, "key"}, {0}});
    const char *pair = mf_new_name(printer->pool, &printer->names, "pair");
    mf_open_block(printer->writer, "mf_visit_pairs(&tile, [&](%s, mf_pair %s)", list, pair);
    MF_EACH (mf_expr *, expr, printer->exprs)
        if ((*expr)->kind == MF_MULTIPLIED)
            mf_write_variable(
                printer, *expr,
                mf_format(printer->pool, "mf_tile_at(%s, %s)", products[(*expr)->number], pair));
    printer->open |= MF_AFTER_SUMS;
    mf_write_ready(printer);
    MF_EACH (mf_pair_array, array, arrays)
        mf_line(printer->writer, "mf_tile_at(%s, %s) = %s;", array->name, pair,
                mf_spell(printer, array->value));
    mf_close_block(printer->writer, ");");
    mf_leave_scope(printer, scope);
}

void mf_write_cuda_attention(mf_printer *printer)
{
    static const mf_attention_style style = {"", false, write_pairs};
    mf_line(printer->writer, "mf_row_tile tile = mf_start_attention(%d);",
            printer->kernel->schedule.gpu.widest_result);
    const mf_scope scope = mf_open_cuda_outer(printer);
    mf_write_attention(printer, &style);
    mf_close_cuda_outer(printer, scope);
}
