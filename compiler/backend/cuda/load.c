/* From plans to programs for the GPU that this process can run. Their launches are built here, as host.c
 * would print them, so no C compiler is needed. */
#include "backend/cuda/cuda.h"
#include "backend/toolchain/nvrtc.h"
#include "moonfuse/cuda/device.h"

static void add_launches(const mf_plan *plan, mf_cuda_image image, mf_loaded_program *loaded)
{
    const mf_source_text source = mf_start_source(plan, &loaded->pool, NULL);
    mf_cuda_program cuda = mf_list_launches(&source);
    cuda.image = mf_duplicate(&loaded->pool, image.bytes, image.size_bytes);
    loaded->program.device = "cuda";
    loaded->program.device_code = mf_duplicate(&loaded->pool, &cuda, sizeof cuda);
}

bool mf_load_cuda_code(const mf_loading *loading, mf_error *error)
{
    const mf_gpu *gpu = mf_find_gpu(error);
    if (!gpu)
        return false;
    enum { FIRST_WITH_BF16 = 80 };
    const int count = loading->count;
    if (count > 0 && loading->plans[0]->precision == MF_BFLOAT16 && gpu->architecture < FIRST_WITH_BF16)
        return mf_fail(error, "%s has no tensor cores for bfloat16; leave out --precision bf16", gpu->name);
    const char **sources = MF_NEW(loading->scratch, const char *, count);
    mf_cuda_image *images = MF_NEW(loading->scratch, mf_cuda_image, count);
    for (int at = 0; at < count; at++) {
        mf_text text;
        mf_emit_cuda(loading->plans[at], mf_start_text(&text));
        sources[at] = mf_finish_text(loading->scratch, &text);
    }
    const bool ok = mf_build_cuda(loading->scratch, sources, count, gpu, images, error);
    for (int at = 0; ok && at < count; at++)
        add_launches(loading->plans[at], images[at], loading->programs[at]);
    return ok;
}
