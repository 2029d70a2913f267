/* What the passes ask of a GPU, and the grid of each kind of kernel. */
#include <math.h>

#include "backend/cuda/cuda.h"

/* A launch costs more than a small product does, and tiles save one by taking the maps that follow as an
 * epilogue. */
static bool uses_library(const mf_target *target, mf_product_size size)
{
    enum { SMALL_PRODUCT = 1 << 18 };
    const mf_blas_use use = ((const mf_settings *)target->settings)->blas;
    return !size.batched && use != MF_BLAS_NEVER &&
           (use == MF_BLAS_ALWAYS || size.rows * size.columns * size.depth > SMALL_PRODUCT);
}

const mf_target mf_cuda_target = {.uses_library = uses_library,
                                  .flat_loops = true,
                                  .panel_width = 1,
                                  .enough_rows = MF_MANY_BLOCKS,
                                  .small_update = INFINITY,
                                  .kernels_at_once = 32,
                                  .many_threads = true,
                                  .copies_for_library = true};

static double tile_count(const mf_product *product, int side)
{
    return ceil(product->rows.typical / side) * ceil(product->columns.typical / side);
}

/* Larger tiles load less for each sum, but there must be enough of them, and they must not hang far over. */
static void schedule_tiles(const mf_kernel *kernel, mf_schedule *schedule)
{
    enum { SMALLEST_TILE = 16, LARGEST_TILE = 64 };
    const mf_product *product = &kernel->product;
    int side = LARGEST_TILE;
    while (side > SMALLEST_TILE &&
           (kernel->outer.typical * tile_count(product, side) < MF_MANY_BLOCKS / 2.0 ||
            fmin(product->rows.typical, product->columns.typical) <= side / 2.0))
        side /= 2;
    schedule->tile_side = side;
    schedule->threads = SMALLEST_TILE * SMALLEST_TILE;
    schedule->grid_y = (int)fmax(1, fmin(tile_count(product, side), 8 * MF_MANY_BLOCKS));
}

static void schedule_attention(const mf_attention *attention, mf_schedule *schedule)
{
    enum { TILE_ROWS = 32, STRIP_WIDTH = 128, THREADS = 128 }; /* as in attention.cuh */
    schedule->widest = 1;
    MF_EACH (mf_mixture, mixture, attention->mixtures)
        schedule->widest = (int)fmax(schedule->widest, (double)mixture->width);
    schedule->threads = THREADS;
    const double tiles =
        ceil(attention->rows.typical / TILE_ROWS) * ceil((double)schedule->widest / STRIP_WIDTH);
    /* Some examples are longer than is typical. */
    schedule->grid_y = (int)fmax(
        1, fmin(tiles * (mf_is_constant_index(attention->rows.extent) ? 1 : 2), 8 * MF_MANY_BLOCKS));
}

mf_schedule mf_schedule_kernel(mf_pool *pool, const mf_kernel *kernel)
{
    mf_schedule schedule = {.work = kernel->outer.extent, .work_per_block = 1, .grid_y = 1};
    if (kernel->skeleton == MF_PRODUCT_KERNEL)
        schedule_tiles(kernel, &schedule);
    else if (kernel->skeleton == MF_SCAN_KERNEL)
        mf_schedule_scan(pool, kernel, &schedule);
    else if (kernel->skeleton == MF_ATTENTION_KERNEL)
        schedule_attention(&kernel->attention, &schedule);
    else
        mf_schedule_nests(pool, kernel, &schedule);
    return schedule;
}
