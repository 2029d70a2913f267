/* From plans to programs for the GPU that this process can run. Their tables are built here, as host.c would
 * print them, so no C compiler is needed. */
#include "backend/cuda/cuda.h"
#include "backend/toolchain/nvrtc.h"
#include "moonfuse/cuda/device.h"

static mf_pool loaded; /* programs outlive their plans, and stay until the process ends */

#define KEEP(list) mf_duplicate(&loaded, (list).items, (size_t)(list).count * sizeof *(list).items)

static const char *keep_text(const char *text)
{
    return mf_format(&loaded, "%s", text);
}

static const mf_counts *keep_counts(const mf_counts *counts)
{
    mf_counts *kept = mf_duplicate(&loaded, counts, sizeof *counts);
    for (int index = 0; index < kept->count; index++)
        kept->items[index].name = keep_text(kept->items[index].name);
    return kept;
}

static const mf_program *keep_program(const mf_plan *plan, const void *image)
{
    const mf_source_text source = mf_start_source(plan, &loaded, NULL);
    mf_cuda_program cuda = mf_list_launches(&source);
    cuda.image = image;
    mf_buffer *buffers = KEEP(plan->buffers);
    for (int index = 0; index < plan->buffers.count; index++)
        buffers[index].name = keep_text(buffers[index].name);
    mf_index_check *checks = KEEP(plan->checks);
    for (int index = 0; index < plan->checks.count; index++)
        checks[index].origin = keep_text(checks[index].origin);
    const mf_program program = {.version = MF_PROGRAM_VERSION,
                                .name = keep_text(plan->graph->name),
                                .counts = keep_counts(&plan->graph->counts),
                                .buffers = buffers,
                                .buffer_count = plan->buffers.count,
                                .slot_count = plan->slot_count,
                                .packings = KEEP(plan->packings),
                                .packing_count = plan->packings.count,
                                .checks = checks,
                                .check_count = plan->checks.count,
                                .kernel_count = plan->kernels.count,
                                .device = "cuda",
                                .device_code = mf_duplicate(&loaded, &cuda, sizeof cuda)};
    return mf_duplicate(&loaded, &program, sizeof program);
}

bool mf_load_cuda_plans(mf_plan *const *plans, int count, const mf_program **programs, mf_error *error)
{
    const mf_gpu *gpu = mf_find_gpu(error);
    if (!gpu)
        return false;
    enum { FIRST_WITH_BF16 = 80 };
    if (count > 0 && plans[0]->in_bfloat16 && gpu->architecture < FIRST_WITH_BF16)
        return mf_fail(error, "%s has no tensor cores for bfloat16; leave out --precision bf16", gpu->name);
    mf_pool scratch = {0};
    const char **sources = MF_NEW(&scratch, const char *, count);
    const void **images = MF_NEW(&scratch, const void *, count);
    for (int at = 0; at < count; at++) {
        mf_text text;
        mf_emit_cuda(plans[at], mf_start_text(&text));
        sources[at] = mf_finish_text(&scratch, &text);
    }
    const bool ok = mf_build_cuda(&loaded, sources, count, gpu, images, error);
    for (int at = 0; ok && at < count; at++)
        programs[at] = keep_program(plans[at], images[at]);
    mf_free_pool(&scratch);
    return ok;
}
