/* Chooses a product's register tile on a CPU, and how threads share the product. */
#include <math.h>

#include "passes/product_layout.h"
#include "passes/schedule/cpu/cpu.h"

/* A tile's sums, one row of the panel and one factor must all fit in the vector registers. */
static mf_register_tile choose_tile(const mf_target *target, const mf_product *product)
{
    const int lanes = target->cpu.lanes, widest = mf_widest_tile(target);
    if (product->panels.lines && mf_is_quantised(product->panels.dtype))
        return (mf_register_tile){.rows = mf_tallest_tile(target, widest),
                                  .vectors = widest,
                                  .last_vectors = widest,
                                  .operands = product->panels.dtype};
    mf_register_tile size = {.vectors = (int)fmin(widest, ceil(product->columns.typical / lanes))};
    size.rows = mf_tallest_tile(target, product->panels.lines ? widest : size.vectors);
    /* With few rows, a lower tile may overhang less. It must save a round tenth, and keep the eight sums that
     * two multipliers of four cycles need to stay busy. Packed products have tiles of every height. */
    const double rows = product->rows.typical;
    for (int lower = 5; lower >= 4 && mf_is_constant_index(product->rows.extent) && !product->panels.lines;
         lower--)
        if (ceil(rows / lower) * lower < 0.9 * ceil(rows / size.rows) * size.rows &&
            lower * size.vectors >= 8)
            size.rows = lower;
    /* A known width whose last panel is narrower gets a narrower tile for it. */
    const mf_expr *columns = product->columns.extent;
    const int spare =
        mf_is_constant_index(columns) ? (int)((columns->number + lanes - 1) / lanes % size.vectors) : 0;
    size.last_vectors = spare ? spare : size.vectors;
    size.copies_left = !product->row_offset && !mf_index_is(product->left.column_stride, 1);
    size.operands = product->panels.lines ? product->panels.dtype : target->precision;
    return size;
}

static bool runs_along(mf_exprs *exprs, mf_expr *address, int variable)
{
    return mf_index_is(mf_stride(exprs, address, variable), 1) ||
           mf_runs_of(exprs, address, variable).position;
}

/* Whether more of the right operand's loads run along its depth than along its columns. */
static bool runs_along_depth(const mf_kernel *kernel)
{
    const mf_expr_list exprs = mf_reachable_from(kernel->exprs, kernel->product.right_at);
    int votes = 0;
    MF_EACH (mf_expr *, expr, exprs)
        if ((*expr)->kind == MF_LOAD && (*expr)->dtype == MF_FLOAT) {
            mf_expr *address = (*expr)->args[0];
            votes += runs_along(kernel->exprs, address, MF_DEPTH_VARIABLE);
            votes -= runs_along(kernel->exprs, address, MF_COLUMN_VARIABLE);
        }
    return votes > 0;
}

/* L2 holds the current piece of the weights, the next one as it arrives, the block's sums and passing rows of
 * the left operand, so each gets a fifth of it. A tile's rows of the left operand should stay in a quarter of
 * L1. Any width from 64 to 256 columns measured alike on a Zen 5. */
static mf_block_limits choose_packed_block(const mf_target *target, int tile_rows)
{
    enum { COLUMNS = 128, SHARES_OF_L2 = 5, SHARES_OF_L1 = 4 };
    const mf_cpu_core *core = &target->cpu;
    const int64_t fitting = core->l2_bytes / SHARES_OF_L2 / (COLUMNS * (int64_t)sizeof(float));
    const int64_t in_l1 = core->l1_bytes / SHARES_OF_L1 / (tile_rows * (int64_t)sizeof(float));
    const int64_t lines = fitting < in_l1 ? fitting : in_l1;
    return (mf_block_limits){fitting > tile_rows ? fitting : tile_rows, COLUMNS,
                             lines > core->lanes ? lines : core->lanes};
}

/* It has the whole depth. Its rows, a byte for each step, get a quarter of L2, which leaves room for this
 * panel, the next one and the sums. */
static mf_block_limits choose_quantised_block(const mf_target *target, const mf_product *product,
                                              int tile_rows)
{
    enum { COLUMNS = 128, SHARES_OF_L2 = 4 };
    const int64_t depth = product->depth.extent->number, steps = mf_steps_per_lane(product->panels.dtype);
    const int64_t fitting = target->cpu.l2_bytes / SHARES_OF_L2 / (depth + COLUMNS * (int64_t)sizeof(float));
    return (mf_block_limits){fitting > tile_rows ? fitting : tile_rows, COLUMNS, (depth + steps - 1) / steps};
}

/* Both operands must be matrices in memory that run along the depth. */
static bool goes_by_dots(const mf_target *target, const mf_kernel *kernel)
{
    const mf_product *product = &kernel->product;
    const mf_product_size size = {
        .rows = product->rows.typical, .columns = product->columns.typical, .depth = product->depth.typical};
    const mf_expr *right = product->right_at;
    if (!right || right->kind != MF_LOAD || right->dtype != MF_FLOAT || product->by_library ||
        product->row_offset || kernel->outer.axis_count > 0 || !mf_suits_dots(target, size))
        return false;
    const mf_expr *along_depth = mf_stride(kernel->exprs, right->args[0], MF_DEPTH_VARIABLE);
    const mf_expr *along_columns = mf_stride(kernel->exprs, right->args[0], MF_COLUMN_VARIABLE);
    return mf_index_is(product->left.column_stride, 1) && along_depth && mf_index_is(along_depth, 1) &&
           along_columns && mf_is_constant_index(along_columns);
}

void mf_schedule_cpu_packing(const mf_kernel *kernel, mf_cpu_schedule *schedule)
{
    schedule->share = MF_SHARE_INNER;
    schedule->product = (mf_cpu_product){.tile.operands = kernel->product.panels.dtype,
                                         .packs_along_depth = runs_along_depth(kernel)};
}

void mf_schedule_cpu_product(const mf_target *target, const mf_kernel *kernel, mf_cpu_schedule *schedule)
{
    /* With this many products in a batch, a round figure, each thread takes whole ones. */
    enum { MANY_PRODUCTS = 16 };
    const mf_product *product = &kernel->product;
    const mf_axis first_summed = product->depth.first_axis;
    schedule->share = kernel->outer.typical >= MANY_PRODUCTS ? MF_SHARE_OUTER : MF_SHARE_INNER;
    schedule->product = (mf_cpu_product){
        /* Unless OpenBLAS is insisted on, the machine that runs the code decides whether it is fit to use. */
        .has_tiles = !product->by_library || target->blas != MF_BLAS_ALWAYS,
        .by_dots = goes_by_dots(target, kernel),
        .tile = choose_tile(target, product),
        .packs_along_depth = product->right_at && runs_along_depth(kernel),
        .sums_over_batch = mf_is_count(first_summed) && !mf_is_ragged(kernel->exprs->counts, first_summed)};
    const int tile_rows = schedule->product.tile.rows;
    if (product->panels.lines)
        schedule->product.block = mf_is_quantised(product->panels.dtype)
                                      ? choose_quantised_block(target, product, tile_rows)
                                      : choose_packed_block(target, tile_rows);
}
