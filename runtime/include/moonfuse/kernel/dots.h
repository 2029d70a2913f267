/* Products of a few rows by a large matrix whose columns are contiguous, such as a language model's table of
 * words. Packing it would cost more than the product, so each sum is the dot product of a row and a column,
 * both read where they lie. */
#ifndef MOONFUSE_KERNEL_DOTS_H
#define MOONFUSE_KERNEL_DOTS_H

#include "moonfuse/kernel/product.h"

/* As mf_start_blocks and mf_next_block. Every block has the whole depth. */
MF_ROUTINE void mf_start_dot_blocks(mf_block *block, mf_extents size, mf_team team);
MF_ROUTINE bool mf_next_dot_block(mf_block *block);

/* Sets the block's sums. The left operand's rows are contiguous. */
MF_ROUTINE void mf_multiply_dot_block(mf_block *block, mf_operand_matrix left, const float *right,
                                      int64_t column_stride);

#endif
