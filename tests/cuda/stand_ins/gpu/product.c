/* cuBLAS's products, by OpenBLAS. */
#include <cblas.h>
#include <stdlib.h>

#include "gpu/gpu.h"

/* A copy with a shorter mantissa, as tensor cores see it. */
static float *rounded(int dropped_bits, const uint32_t *matrix, int rows, int columns, int stride)
{
    uint32_t *copy = calloc((size_t)stride * columns + 1, sizeof *copy);
    if (!copy)
        fault(GPU_LAUNCH_FAILED, "out of memory");
    for (size_t column = 0; column < (size_t)columns; column++)
        for (size_t at = column * stride; at < column * stride + rows; at++)
            copy[at] = (matrix[at] + (1U << dropped_bits) / 2) >> dropped_bits << dropped_bits;
    return (float *)copy;
}

void multiply(const gpu_product *product)
{
    const int m = product->m, n = product->n, k = product->k;
    const bool transpose_a = product->transpose_a, transpose_b = product->transpose_b;
    void *a = pointer_to(product->a), *b = pointer_to(product->b);
    if (product->dropped_bits) {
        a = rounded(product->dropped_bits, a, transpose_a ? k : m, transpose_a ? m : k, product->lda);
        b = rounded(product->dropped_bits, b, transpose_b ? n : k, transpose_b ? k : n, product->ldb);
    }
    cblas_sgemm(CblasColMajor, transpose_a ? CblasTrans : CblasNoTrans,
                transpose_b ? CblasTrans : CblasNoTrans, m, n, k, product->alpha, a, product->lda, b,
                product->ldb, product->beta, pointer_to(product->c), product->ldc);
    if (product->dropped_bits) {
        free(a);
        free(b);
    }
}
