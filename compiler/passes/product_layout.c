#include "passes/product_layout.h"

#include <string.h>

#include "passes/passes.h"

static double typical_size(const mf_counts *counts, const mf_product_layout *layout, const mf_letters *group)
{
    const mf_run run = mf_label_run(&layout->labels, group->text);
    return mf_typical_extent(counts, &layout->labels.space, &run);
}

static bool ends_in(const mf_letters *letters, const mf_letters *group)
{
    const size_t count = strlen(letters->text);
    return count > 0 && mf_letter_at(group->text, letters->text[count - 1]) >= 0;
}

mf_product_layout mf_product_layout_of(const mf_counts *counts, const mf_node *product)
{
    const char *result = product->with.labels->result;
    const mf_labelled operands[] = {mf_operand(product, 0), mf_operand(product, 1)};
    const mf_letters shared = mf_letters_in(operands[0].letters.text, operands[1].letters.text);
    const mf_letters free = mf_letters_not_in(result, shared.text);
    const int right = ends_in(&free, &operands[0].letters) ? 0 : 1;

    mf_product_layout layout = {.left = operands[1 - right],
                                .right = operands[right],
                                .result = {(mf_node *)product, mf_join_letters(result, "")},
                                .labels = mf_label_space_of(counts, product),
                                .batch = mf_letters_in(result, shared.text)};
    layout.rows = mf_letters_in(layout.left.letters.text, free.text);
    layout.columns = mf_letters_in(free.text, layout.right.letters.text);
    layout.depth = mf_letters_not_in(layout.left.letters.text, result);
    layout.size = (mf_product_size){.batches = typical_size(counts, &layout, &layout.batch),
                                    .rows = typical_size(counts, &layout, &layout.rows),
                                    .columns = typical_size(counts, &layout, &layout.columns),
                                    .depth = typical_size(counts, &layout, &layout.depth),
                                    .batched = layout.batch.text[0] != '\0',
                                    .left_is_transposed = !ends_in(&layout.left.letters, &layout.depth)};
    /* If the two disagree on the order of the columns, the larger tensor gets to be contiguous. */
    if (layout.size.depth > layout.size.rows)
        layout.columns = mf_letters_in(layout.right.letters.text, free.text);
    return layout;
}

bool mf_is_strided(const mf_labelled *tensor, const mf_letters *group)
{
    return strstr(tensor->letters.text, group->text) != NULL;
}

static bool is_plain_matrix(const mf_labelled *tensor, const mf_letters *rows, const mf_letters *columns)
{
    return mf_is_strided(tensor, rows) && mf_is_strided(tensor, columns) &&
           (ends_in(&tensor->letters, rows) || ends_in(&tensor->letters, columns));
}

/* Tiles match or beat OpenBLAS while the panels hold the whole depth. Past that they are packed again for
 * each block of rows, and lose on the largest products (bench/run products). With a transposed left operand
 * that comes sooner, and matters once the operands outgrow the cache. A narrow result has few blocks to pack
 * for, and tiles led on every one that was measured. */
static bool suits_cpu_library(mf_product_size size)
{
    enum { PANEL_DEPTH = 1024, NARROW = 256, MANY_TERMS = 1 << 27 };
    const bool large = size.rows * size.columns * size.depth > MANY_TERMS;
    return (size.depth > PANEL_DEPTH || (size.left_is_transposed && large)) && size.rows > NARROW &&
           size.columns > NARROW;
}

/* A launch costs more than a small product does, and tiles save one by taking the maps that follow as an
 * epilogue. */
static bool suits_gpu_library(mf_product_size size)
{
    enum { SMALL_PRODUCT = 1 << 18 }; /* multiplications: a round figure */
    return size.rows * size.columns * size.depth > SMALL_PRODUCT;
}

bool mf_prefers_library(const mf_target *target, mf_product_size size)
{
    const bool on_gpu = target->device == MF_CUDA;
    if (!target->library.multiplies(target->precision) || (on_gpu && size.batched))
        return false;
    if (target->blas != MF_BLAS_BY_SHAPE)
        return target->blas == MF_BLAS_ALWAYS;
    return on_gpu ? suits_gpu_library(size) : suits_cpu_library(size);
}

/* All are round figures. More rows would repay the packing, a smaller matrix is in the cache, and at a
 * smaller depth adding up each dot product's lanes would take longer than the rest. */
bool mf_suits_dots(const mf_target *target, mf_product_size size)
{
    enum { FEW_ROWS = 16, LARGE_MATRIX = 1 << 20, DEEP = 256 };
    return target->device == MF_CPU && target->precision == MF_FLOAT && size.rows <= FEW_ROWS &&
           size.depth >= DEEP && size.depth * size.columns >= LARGE_MATRIX;
}

bool mf_has_patches(const mf_product_layout *layout)
{
    return layout->left.node->op == &mf_patches_op;
}

bool mf_has_packed_right(const mf_product_layout *layout)
{
    return mf_under_reshapes(layout->right.node)->op->fusion == MF_PACKING;
}

bool mf_goes_to_library(const mf_target *target, const mf_product_layout *layout)
{
    return !mf_has_packed_right(layout) && !mf_has_patches(layout) &&
           mf_prefers_library(target, layout->size) &&
           is_plain_matrix(&layout->left, &layout->rows, &layout->depth) &&
           is_plain_matrix(&layout->right, &layout->depth, &layout->columns) &&
           is_plain_matrix(&layout->result, &layout->rows, &layout->columns);
}
