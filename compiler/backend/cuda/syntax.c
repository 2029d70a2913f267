/* The loops and lambdas that generated CUDA is made of. */
#include "backend/cuda/cuda.h"

mf_scope mf_open_cuda_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint,
                           const char *iterations)
{
    const mf_scope scope = mf_enter_scope(printer);
    mf_open_block(printer->writer, "for (const int64_t %s : %s)", mf_open_loop(printer, loop, name_hint),
                  iterations);
    return scope;
}

void mf_close_cuda_block(mf_printer *printer, mf_scope scope)
{
    mf_close_block(printer->writer, "");
    mf_leave_scope(printer, scope);
}

const char *mf_open_parameters(mf_printer *printer, const mf_lambda_parameter *parameters)
{
    const char *list = "";
    for (; parameters->loop; parameters++)
        list = mf_listed(printer->pool, list,
                         mf_format(printer->pool, "int64_t %s",
                                   mf_open_loop(printer, parameters->loop, parameters->name_hint)));
    return list;
}

mf_lambda mf_open_lambda(mf_printer *printer, const char *name_hint, const mf_lambda_parameter *parameters,
                         const char *more, mf_expr *const *roots)
{
    const char *name = mf_new_name(printer->pool, &printer->names, name_hint);
    const mf_scope scope = mf_enter_scope(printer);
    mf_open_block(printer->writer, "const auto %s = [&](%s%s)", name, mf_open_parameters(printer, parameters),
                  more);
    mf_expr_list listed = {0};
    for (; *roots; roots++)
        MF_PUSH(printer->pool, listed, *roots);
    mf_take_roots(printer, listed);
    return (mf_lambda){name, scope};
}

const char *mf_close_lambda(mf_printer *printer, mf_lambda lambda)
{
    mf_close_block(printer->writer, ";");
    mf_leave_scope(printer, lambda.scope);
    return lambda.name;
}

const char *mf_write_lambda(mf_printer *printer, const char *name_hint, const mf_lambda_parameter *parameters,
                            mf_expr *result)
{
    const mf_lambda lambda = mf_open_lambda(printer, name_hint, parameters, "", (mf_expr *[]){result, NULL});
    mf_write_ready(printer);
    mf_line(printer->writer, "return %s;", mf_spell(printer, result));
    return mf_close_lambda(printer, lambda);
}

mf_scope mf_open_cuda_outer(mf_printer *printer)
{
    const mf_loop *outer = &printer->kernel->outer;
    mf_expr_list body = mf_kernel_roots(printer->kernel);
    body.items++, body.count--; /* drops the outer extent, whose variable would go unused in the loop */
    mf_take_roots(printer, body);
    if (outer->axis_count == 0) {
        printer->open = 1U << MF_OUTER_VARIABLE;
        return mf_enter_scope(printer);
    }
    return mf_open_cuda_loop(
        printer, outer, mf_loop_name_hint(printer, outer, false),
        mf_format(printer->pool, "mf_blocks_of_grid(%s)", mf_spell(printer, outer->extent)));
}

void mf_close_cuda_outer(mf_printer *printer, mf_scope scope)
{
    if (printer->kernel->outer.axis_count > 0)
        mf_close_cuda_block(printer, scope);
}
