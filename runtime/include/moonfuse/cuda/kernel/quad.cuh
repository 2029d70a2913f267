/* Four floats that one instruction moves. Loads, and not arithmetic, are what limits a product. */
#ifndef MOONFUSE_CUDA_KERNEL_QUAD_CUH
#define MOONFUSE_CUDA_KERNEL_QUAD_CUH

constexpr int MF_QUAD = 4;

#define MF_ALIGNED __align__(16)

struct MF_ALIGNED mf_quad {
    float at[MF_QUAD];
};

/* From place `first` of a row of WIDTH floats, with zeros past its end. Such rows lie end to end from an
 * aligned address, and `first` is a multiple of four. */
template <int WIDTH> MF_DEVICE mf_quad mf_load_quad(const float *row, int first)
{
    mf_quad quad = {};
    if (WIDTH % MF_QUAD == 0 && first < WIDTH)
        quad = *(const mf_quad *)(row + first);
#pragma unroll
    for (int k = 0; k < MF_QUAD; k++)
        if (WIDTH % MF_QUAD != 0 && first + k < WIDTH)
            quad.at[k] = row[first + k];
    return quad;
}

MF_DEVICE void mf_add_dot(float *sum, mf_quad a, mf_quad b)
{
#pragma unroll
    for (int k = 0; k < MF_QUAD; k++)
        *sum = fmaf(a.at[k], b.at[k], *sum);
}

#endif
