/* A matrix product by square tiles in shared memory, for what cuBLAS cannot take: a product an example, sizes
 * that differ between them, operands that are not plain matrices, and work fused into the stores. */
#ifndef MOONFUSE_CUDA_KERNEL_PRODUCT_CUH
#define MOONFUSE_CUDA_KERNEL_PRODUCT_CUH

#include "moonfuse/cuda/kernel/iterations.cuh"

/* A block is 16 by 16 threads. It loads this much of each operand at a time, so that a small tile goes far
 * along the depth for each wait. */
constexpr int MF_PANEL_ELEMENTS = 2048;

/* Which way an operand is contiguous, and so which way neighbouring threads load it. */
enum mf_grain { MF_ALONG_DEPTH, MF_ACROSS_DEPTH };

/* Fills panel[k][place] from element(place, k), and with zeros past the ends. */
template <int SIDE, mf_grain GRAIN, typename Element>
MF_DEVICE void mf_load_panel(float (*panel)[SIDE + 1], int64_t places, int64_t depth, Element element)
{
    constexpr int THREADS = MF_TILE_THREADS * MF_TILE_THREADS, DEEP = MF_PANEL_ELEMENTS / SIDE;
#pragma unroll
    for (int pass = 0; pass < MF_PANEL_ELEMENTS / THREADS; pass++) {
        const int at = pass * THREADS + (int)threadIdx.x;
        const int k = GRAIN == MF_ALONG_DEPTH ? at % DEEP : at / SIDE;
        const int place = GRAIN == MF_ALONG_DEPTH ? at / DEEP : at % SIDE;
        panel[k][place] = place < places && k < depth ? element(place, k) : 0;
    }
}

/* The sums of one thread: every sixteenth row and column of a tile. */
template <int SIDE> struct mf_tile {
    static constexpr int EACH = SIDE / MF_TILE_THREADS;
    float sums[EACH][EACH];

    MF_DEVICE static int row(int i)
    {
        return i * MF_TILE_THREADS + (int)threadIdx.x / MF_TILE_THREADS;
    }

    MF_DEVICE static int col(int j)
    {
        return j * MF_TILE_THREADS + (int)threadIdx.x % MF_TILE_THREADS;
    }

    MF_DEVICE void add(const float (*left)[SIDE + 1], const float (*right)[SIDE + 1])
    {
#pragma unroll
        for (int k = 0; k < MF_TILE_THREADS; k++)
#pragma unroll
            for (int i = 0; i < EACH; i++)
#pragma unroll
                for (int j = 0; j < EACH; j++)
                    sums[i][j] = fmaf(left[k][row(i)], right[k][col(j)], sums[i][j]);
    }
};

/* Calls store(row, col, the sum over k of left(row, k) * right(k, col)). Blocks along y share the tiles. */
template <int SIDE, mf_grain LEFT, mf_grain RIGHT, typename Left, typename Right, typename Store>
MF_DEVICE void mf_multiply(int64_t rows, int64_t columns, int64_t depth, Left left, Right right, Store store)
{
    constexpr int DEEP = MF_PANEL_ELEMENTS / SIDE;
    __shared__ float left_panel[DEEP][SIDE + 1], right_panel[DEEP][SIDE + 1];
    const int64_t across = (columns + SIDE - 1) / SIDE;
    for (const int64_t index : mf_iterations{blockIdx.y, gridDim.y, (rows + SIDE - 1) / SIDE * across}) {
        const int64_t top = index / across * SIDE, side = index % across * SIDE;
        mf_tile<SIDE> tile = {};
        for (int64_t first = 0; first < depth; first += DEEP) {
            mf_load_panel<SIDE, LEFT>(left_panel, rows - top, depth - first,
                                      [&](int row, int k) { return left(top + row, first + k); });
            mf_load_panel<SIDE, RIGHT>(right_panel, columns - side, depth - first,
                                       [&](int col, int k) { return right(first + k, side + col); });
            __syncthreads();
#pragma unroll 1
            for (int k = 0; k < DEEP && first + k < depth; k += MF_TILE_THREADS)
                tile.add(left_panel + k, right_panel + k);
            __syncthreads();
        }
#pragma unroll
        for (int i = 0; i < tile.EACH; i++)
#pragma unroll
            for (int j = 0; j < tile.EACH; j++)
                if (top + tile.row(i) < rows && side + tile.col(j) < columns)
                    store(top + tile.row(i), side + tile.col(j), tile.sums[i][j]);
    }
}

#endif
