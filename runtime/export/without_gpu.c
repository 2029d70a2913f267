/* What the runtime asks of its CUDA part, which an export leaves out. */
#include "../core/backend.h"
#include "../core/internal.h"

const mf_backend mf_cuda_backend = {0};

bool mf_fetch_tensor(const mf_tensor *tensor, mf_error *error)
{
    (void)tensor, (void)error;
    return true;
}

void mf_abandon_gpu_copy(mf_tensor *tensor)
{
    (void)tensor;
}
