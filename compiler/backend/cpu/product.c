/* Product kernels in C: register tiles (moonfuse/kernel/product.h), or OpenBLAS. */
#include <assert.h>
#include <inttypes.h>

#include "backend/cpu/cpu.h"

/* Floats need not be named. */
static const char *operands_field(const mf_printer *printer, mf_dtype operands)
{
    return operands == MF_FLOAT
               ? ""
               : mf_format(printer->pool, ", .operands = %s", mf_type_of(operands)->enumerator);
}

static void take(mf_printer *printer, mf_expr *first, mf_expr *second)
{
    mf_expr_list roots = {0};
    MF_PUSH(printer->pool, roots, first);
    if (second)
        MF_PUSH(printer->pool, roots, second);
    mf_take_roots(printer, roots);
}

static mf_scope open_packing_loop(mf_printer *printer, const mf_product *product, bool of_depth)
{
    const mf_scope scope =
        of_depth ? mf_open_c_loop(printer, &product->depth, "k", "block.k", "block.k_end")
                 : mf_open_c_loop(printer, &product->columns, "col", "block.col", "block.col_end");
    mf_write_ready(printer);
    return scope;
}

/* The pointer and the outer stride of a matrix of floats that is contiguous along the inner loop, as the
 * routines of product.h take them. NULL if the address is not of that form. */
static const char *plain_matrix_text(const mf_printer *printer, int argument, mf_expr *address, int outer,
                                     int inner)
{
    mf_exprs *exprs = printer->kernel->exprs;
    const mf_expr *inner_stride = mf_stride(exprs, address, inner);
    mf_expr *stride = mf_stride(exprs, address, outer);
    if (printer->kernel->arguments.items[argument].node->dtype != MF_FLOAT || !inner_stride ||
        !mf_index_is(inner_stride, 1) || !stride)
        return NULL;
    mf_expr *moving = mf_plus(exprs, mf_times(exprs, stride, mf_loop_variable(exprs, outer)),
                              mf_loop_variable(exprs, inner));
    const mf_expr *start = mf_minus(exprs, address, moving);
    if ((start->loops | stride->loops) & ~printer->open)
        return NULL;
    return mf_listed(printer->pool, mf_spell_pointer(printer, argument, start), mf_spell(printer, stride));
}

static bool write_plain_packing(mf_printer *printer, const mf_expr *right_at, bool transposed)
{
    const int outer = transposed ? MF_COLUMN_VARIABLE : MF_DEPTH_VARIABLE;
    const int inner = transposed ? MF_DEPTH_VARIABLE : MF_COLUMN_VARIABLE;
    const char *matrix = right_at->kind == MF_LOAD ? plain_matrix_text(printer, (int)right_at->number,
                                                                       right_at->args[0], outer, inner)
                                                   : NULL;
    if (matrix)
        mf_line(printer->writer, "mf_pack%s_matrix(&block, %s);", transposed ? "_transposed" : "", matrix);
    return matrix != NULL;
}

static bool write_plain_results(mf_printer *printer, const mf_store *store)
{
    const bool is_unchanged =
        store->value->kind == MF_MULTIPLIED && (!store->watched || store->watched == store->value);
    const char *matrix = is_unchanged ? plain_matrix_text(printer, store->argument, store->address,
                                                          MF_ROW_VARIABLE, MF_COLUMN_VARIABLE)
                                      : NULL;
    if (matrix)
        mf_line(printer->writer, "mf_store_sums(&block, %s, %s);", matrix, store->watched ? "step" : "NULL");
    return matrix != NULL;
}

static void write_packing(mf_printer *printer, const mf_product *product, const mf_cpu_product *schedule)
{
    take(printer, product->right_at, NULL);
    const bool transposed = schedule->packs_along_depth;
    if (write_plain_packing(printer, product->right_at, transposed))
        return;
    printer->vector = transposed ? MF_DEPTH_VARIABLE : MF_COLUMN_VARIABLE;
    const mf_scope outer = open_packing_loop(printer, product, !transposed);
    const mf_scope inner = open_packing_loop(printer, product, transposed);
    mf_line(printer->writer, "mf_pack%s%s(&block, %s, %s, %s, lanes);",
            mf_steps_per_lane(schedule->tile.operands) == 2 ? "_pairs" : "", transposed ? "_transposed" : "",
            mf_variable_name(printer, MF_DEPTH_VARIABLE), mf_variable_name(printer, MF_COLUMN_VARIABLE),
            mf_spell_as_vector(printer, product->right_at));
    mf_close_c_loop(printer, inner);
    mf_close_c_loop(printer, outer);
    if (transposed)
        mf_line(printer->writer, "mf_transpose_panels(&block);");
}

static void write_results(mf_printer *printer, const mf_product *product)
{
    mf_line(printer->writer, "if (!block.completes)");
    mf_line(printer->writer, "    continue;");
    if (write_plain_results(printer, &product->store))
        return;
    printer->vector = MF_COLUMN_VARIABLE;
    take(printer, product->store.address, product->store.value);
    const mf_scope rows = mf_open_c_loop(printer, &product->rows, "row", "block.row", "block.row_end");
    mf_write_ready(printer);
    const mf_scope columns = mf_open_c_loop(printer, &product->columns, "col", "block.col", "block.col_end");
    MF_EACH (mf_expr *, expr, printer->exprs)
        if ((*expr)->kind == MF_MULTIPLIED)
            mf_write_variable(printer, *expr,
                              mf_format(printer->pool, "mf_multiplied(&block, %s, %s)",
                                        mf_variable_name(printer, MF_ROW_VARIABLE),
                                        mf_variable_name(printer, MF_COLUMN_VARIABLE)));
    printer->open |= MF_AFTER_SUMS;
    mf_write_ready(printer);
    mf_write_stores(printer, &product->store, 1);
    mf_close_c_loop(printer, columns);
    mf_close_c_loop(printer, rows);
}

static const char *matrix_text(const mf_printer *printer, const mf_matrix *matrix)
{
    return mf_format(printer->pool, "(mf_operand_matrix){%s}", mf_spell_matrix(printer, matrix));
}

static void declare_tiling(mf_printer *printer, mf_register_tile size)
{
    mf_line(printer->writer, "const mf_tiling tiling = {.rows = %d, .vectors = %d, .last_vectors = %d%s};",
            size.rows, size.vectors, size.last_vectors, operands_field(printer, size.operands));
}

static void declare_packed_matrix(mf_printer *printer, const mf_product *product)
{
    mf_line(printer->writer,
            "const mf_packed_matrix panels = {%s, .depth = %s, .columns = %s, .panel_lines = %" PRId64 "%s};",
            printer->arguments[product->panels.argument], mf_spell(printer, product->depth.extent),
            mf_spell(printer, product->columns.extent), product->panels.lines,
            operands_field(printer, printer->kernel->schedule.cpu.product.tile.operands));
}

static void write_by_packed_tiles(mf_printer *printer, const mf_product *product, const char *team)
{
    const mf_cpu_product *schedule = &printer->kernel->schedule.cpu.product;
    declare_packed_matrix(printer, product);
    mf_line(printer->writer,
            "const mf_extents largest = {.rows = %" PRId64 ", .columns = %" PRId64 ", .depth = %" PRId64 "};",
            schedule->block.rows, schedule->block.columns, schedule->block.lines);
    const bool is_quantised = mf_is_quantised(product->panels.dtype);
    const char *form = is_quantised ? "quantised" : "packed";
    if (!is_quantised)
        declare_tiling(printer, schedule->tile);
    mf_line(printer->writer, "mf_block block;");
    mf_open_block(printer->writer,
                  "for (mf_start_%s_blocks(&block, %s, panels, largest, %s); mf_next_%s_block(&block);)",
                  form, mf_spell(printer, product->rows.extent), team, form);
    mf_line(printer->writer, "mf_multiply_%s_block(&block, %s%s);", form, is_quantised ? "" : "tiling, ",
            matrix_text(printer, &product->left));
    write_results(printer, product);
    mf_close_block(printer->writer, "");
}

static void write_offsets(mf_printer *printer, const mf_loop *loop, const char *name, const char *range,
                          mf_expr *offset)
{
    printer->vector = MF_NO_VECTORS;
    take(printer, offset, NULL);
    const mf_scope scope =
        mf_open_c_loop(printer, loop, name, range, mf_format(printer->pool, "%s_end", range));
    mf_write_ready(printer);
    mf_line(printer->writer, "block.offsets.of_%s[%s - %s] = %s;", name,
            mf_variable_name(printer, loop->variable), range, mf_spell(printer, offset));
    mf_close_c_loop(printer, scope);
}

static void write_multiplying(mf_printer *printer, const mf_product *product)
{
    if (!product->row_offset) {
        mf_line(printer->writer, "mf_multiply_block(&block, tiling, %s);",
                matrix_text(printer, &product->left));
        return;
    }
    write_offsets(printer, &product->rows, "row", "block.row", product->row_offset);
    mf_line(printer->writer, "mf_multiply_patches(&block, tiling, %s);",
            mf_spell_pointer(printer, product->left.argument, product->left.start));
}

static void write_by_tiles(mf_printer *printer, const mf_product *product, const char *team)
{
    const mf_cpu_product *schedule = &printer->kernel->schedule.cpu.product;
    const mf_register_tile size = schedule->tile;
    mf_line(printer->writer,
            "const mf_product_shape shape = {.rows = %s, .columns = %s, .depth = %s, .tile_rows = %d, "
            ".tile_vectors = %d%s%s%s};",
            mf_spell(printer, product->rows.extent), mf_spell(printer, product->columns.extent),
            mf_spell(printer, product->depth.extent), size.rows, size.vectors,
            size.copies_left      ? ", .copies_left = true"
            : product->row_offset ? ", .has_offsets = true"
                                  : "",
            operands_field(printer, size.operands),
            schedule->sums_over_batch ? ", .sums_over_batch = true" : "");
    declare_tiling(printer, size);
    mf_line(printer->writer, "mf_block block;");
    mf_open_block(printer->writer, "for (mf_start_blocks(&block, shape, %s, step); mf_next_block(&block);)",
                  team);
    mf_open_block(printer->writer, "if (block.needs_packing)");
    write_packing(printer, product, schedule);
    if (product->depth_offset)
        write_offsets(printer, &product->depth, "k", "block.k", product->depth_offset);
    mf_close_block(printer->writer, "");
    write_multiplying(printer, product);
    write_results(printer, product);
    mf_close_block(printer->writer, "");
}

static void write_by_dots(mf_printer *printer, const mf_product *product, const char *team)
{
    const char *right = plain_matrix_text(printer, (int)product->right_at->number, product->right_at->args[0],
                                          MF_COLUMN_VARIABLE, MF_DEPTH_VARIABLE);
    assert(right);
    mf_line(printer->writer, "const mf_extents size = {.rows = %s, .columns = %s, .depth = %s};",
            mf_spell(printer, product->rows.extent), mf_spell(printer, product->columns.extent),
            mf_spell(printer, product->depth.extent));
    mf_line(printer->writer, "mf_block block;");
    mf_open_block(printer->writer, "for (mf_start_dot_blocks(&block, size, %s); mf_next_dot_block(&block);)",
                  team);
    mf_line(printer->writer, "mf_multiply_dot_block(&block, %s, %s);", matrix_text(printer, &product->left),
            right);
    write_results(printer, product);
    mf_close_block(printer->writer, "");
}

static void write_by_library(mf_printer *printer, const mf_product *product, const char *team)
{
    const mf_matrix *result = &product->result;
    mf_line(printer->writer, "mf_blas_multiply(mf_share_product(%s, %s, %s), %s, %s, %s, %s, %s, %s, step);",
            mf_spell(printer, product->rows.extent), mf_spell(printer, product->columns.extent), team,
            mf_spell(printer, product->depth.extent), matrix_text(printer, &product->left),
            matrix_text(printer, &product->right), mf_spell_pointer(printer, result->argument, result->start),
            mf_spell(printer, result->row_stride), product->store.watched ? "true" : "false");
}

static void write_one_product(mf_printer *printer, const char *team)
{
    const mf_product *product = &printer->kernel->product;
    mf_write_ready(printer);
    if (product->panels.lines) {
        write_by_packed_tiles(printer, product, team);
    } else if (printer->kernel->schedule.cpu.product.by_dots) {
        write_by_dots(printer, product, team);
    } else if (!product->by_library) {
        write_by_tiles(printer, product, team);
    } else if (!printer->kernel->schedule.cpu.product.has_tiles) {
        write_by_library(printer, product, team);
    } else {
        mf_open_block(printer->writer, "if (step->blas)");
        write_by_library(printer, product, team);
        mf_close_block(printer->writer, "");
        mf_open_block(printer->writer, "else");
        write_by_tiles(printer, product, team);
        mf_close_block(printer->writer, "");
    }
}

void mf_write_c_product(mf_printer *printer)
{
    const mf_kernel *kernel = printer->kernel;
    mf_take_roots(printer, mf_kernel_roots(kernel));
    if (kernel->outer.axis_count == 0) {
        printer->open = 1U << MF_OUTER_VARIABLE;
        write_one_product(printer, "mf_whole_team(step)");
        return;
    }
    const bool alone = kernel->schedule.cpu.share == MF_SHARE_OUTER;
    mf_write_ready(printer);
    const mf_scope scope = mf_open_outer_loop(printer);
    write_one_product(printer, alone ? "mf_alone()" : "mf_whole_team(step)");
    mf_close_c_loop(printer, scope);
}

void mf_write_c_packing(mf_printer *printer)
{
    const mf_kernel *kernel = printer->kernel;
    mf_take_roots(printer, mf_kernel_roots(kernel));
    printer->open = 1U << MF_OUTER_VARIABLE;
    mf_write_ready(printer);
    declare_packed_matrix(printer, &kernel->product);
    mf_line(printer->writer, "mf_block block;");
    const bool quantises = mf_is_quantised(kernel->product.panels.dtype);
    mf_open_block(printer->writer,
                  "for (mf_start_%s(&block, panels, mf_whole_team(step)); mf_next_%s(&block);)",
                  quantises ? "quantising" : "panels", quantises ? "to_quantise" : "panel");
    write_packing(printer, &kernel->product, &kernel->schedule.cpu.product);
    mf_close_block(printer->writer, "");
}
