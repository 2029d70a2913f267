/* A contraction of two operands, seen as a batch of matrix products. */
#ifndef MF_PASSES_PRODUCT_LAYOUT_H
#define MF_PASSES_PRODUCT_LAYOUT_H

#include "ir/ops/contraction.h"
#include "passes/target.h"

/* A matrix product, at typical sizes. */
typedef struct {
    double batches, rows, columns, depth;
    bool batched; /* it has batch axes, however short */
    bool left_is_transposed;
} mf_product_size;

typedef struct {
    mf_labelled left, right; /* the right one has the result's last free axis, along which vectors run */
    mf_labelled result;
    mf_label_space labels;
    mf_letters batch, rows, columns, depth; /* each group in the order that its loop takes */
    mf_product_size size;
} mf_product_layout;

mf_product_layout mf_product_layout_of(const mf_counts *counts, const mf_node *product);

/* Whether one stride steps through a group of labels in this tensor. */
bool mf_is_strided(const mf_labelled *tensor, const mf_letters *group);

bool mf_has_patches(const mf_product_layout *layout); /* as its left operand */
bool mf_has_packed_right(const mf_product_layout *layout);

/* Whether the target would rather call its library than use tiles. A library's product has no epilogue. */
bool mf_prefers_library(const mf_target *target, mf_product_size size);

/* Whether it would, and all three tensors are matrices that a library can take. */
bool mf_goes_to_library(const mf_target *target, const mf_product_layout *layout);

/* Whether a product of this size is best done as dot products, if its right operand runs along the depth. */
bool mf_suits_dots(const mf_target *target, mf_product_size size);

#endif
