/* A scatter's nest in CUDA: lambdas for moonfuse/cuda/kernel/scatter.cuh. */
#include "backend/cuda/cuda.h"

/* Whether the store's value is a map of what is there and of a term. A clearing store's is just a term. */
static bool combines(const mf_store *store)
{
    const mf_expr *so_far = store->value->kind == MF_MAPPED ? store->value->args[0] : NULL;
    return so_far && so_far->kind == MF_LOAD && so_far->number == store->argument;
}

static const char *write_term(mf_printer *printer, const mf_nest *nest, mf_lambda_parameter iteration)
{
    const mf_store *store = nest->stores.items;
    const mf_loop *along = mf_find_loop(nest, MF_FREE_LOOP);
    mf_expr *term = combines(store) ? store->value->args[1] : store->value;
    const mf_lambda lambda =
        mf_open_lambda(printer, "term_of", (mf_lambda_parameter[]){iteration, {along, "col"}, {0}},
                       along ? "" : ", int64_t", (mf_expr *[]){store->address, term, NULL});
    mf_write_ready(printer);
    mf_line(printer->writer, "return mf_term_at(&%s[%s], %s);", printer->arguments[store->argument],
            mf_spell(printer, store->address), mf_spell(printer, term));
    return mf_close_lambda(printer, lambda);
}

static const char *combiner_text(mf_printer *printer, const mf_store *store)
{
    const char *type = mf_element_type(&printer->kernel->arguments.items[store->argument]);
    if (!combines(store))
        return mf_format(printer->pool, "[](%s, %s term) { return term; }", type, type);
    const mf_scope scope = mf_enter_scope(printer);
    mf_bind(printer, store->value->args[0], "so_far");
    mf_bind(printer, store->value->args[1], "term");
    const char *value = mf_spell(printer, store->value);
    mf_leave_scope(printer, scope);
    return mf_format(printer->pool, "[&](%s so_far, %s term) { %sreturn %s; }", type, type,
                     store->watched ? "mf_watch(term, step); " : "", value);
}

void mf_write_cuda_scatter(mf_printer *printer, const mf_nest *nest, const mf_sharing *sharing)
{
    const mf_loop *ordered = mf_find_loop(nest, MF_ORDERED_LOOP);
    const mf_loop *along = mf_find_loop(nest, MF_FREE_LOOP);
    mf_write_ready(printer);
    const mf_lambda_parameter iteration = {ordered, mf_loop_name_hint(printer, ordered, false)};
    const mf_lambda_parameter list[] = {iteration, {0}};
    const char *row_of = mf_write_lambda(printer, "row_of", list, nest->row);
    const char *width_of = mf_write_lambda(printer, "width_of", list,
                                           along ? along->extent : mf_index(printer->kernel->exprs, 1));
    const char *term_of = write_term(printer, nest, iteration);
    mf_line(printer->writer, "mf_scatter(%s(%s), %s, %s, %s, %s);", sharing->owners,
            mf_spell(printer, ordered->extent), row_of, width_of, term_of,
            combiner_text(printer, nest->stores.items));
}
