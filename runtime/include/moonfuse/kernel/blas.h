/* Matrix products by OpenBLAS, which the runtime loads. Each thread calls it on its own share. */
#ifndef MOONFUSE_KERNEL_BLAS_H
#define MOONFUSE_KERNEL_BLAS_H

#include "moonfuse/kernel/product.h"

/* result = left x right, for one share. If it is `watched`, a value that is not finite is a fault. */
MF_ROUTINE void mf_blas_multiply(mf_rectangle share, int64_t depth, mf_operand_matrix left,
                                 mf_operand_matrix right, float *result, int64_t result_stride, bool watched,
                                 mf_step *step);

#endif
