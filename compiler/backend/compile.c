/* From a graph to loaded programs. */
#include "backend/compile.h"

#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"

mf_plan *mf_plan_program(const mf_graph *graph, mf_purpose purpose, const mf_settings *settings,
                         mf_error *error)
{
    mf_target target = settings->device == MF_CUDA ? mf_cuda_target : mf_c_target(settings->isa);
    target.fuse = settings->fuse;
    target.library_takes_bfloat16 = settings->device == MF_CUDA && settings->precision == MF_BF16;
    target.settings = settings;
    target.dump_after = settings->dump_after;
    mf_plan *plan = mf_make_plan(graph, purpose, &target, error);
    if (plan)
        plan->in_bfloat16 = settings->precision == MF_BF16;
    return plan;
}

const char *mf_program_symbol(const mf_plan *plan)
{
    return mf_format(plan->pool, "%s_%s%s", mf_identifier(plan->pool, plan->graph->name), plan->purpose,
                     plan->fused ? "" : "_unfused");
}

bool mf_needs_blas(const mf_plan *plan)
{
    MF_EACH (mf_kernel, kernel, plan->kernels)
        if (kernel->product.by_library)
            return true;
    return false;
}

bool mf_load_plans(mf_plan *const *plans, int count, const mf_settings *settings, const mf_program **programs,
                   mf_error *error)
{
    return settings->device == MF_CUDA ? mf_load_cuda_plans(plans, count, programs, error)
                                       : mf_load_c_plans(plans, count, settings, programs, error);
}

bool mf_compile(const mf_graph *graph, const mf_purpose *purposes, int count, const mf_settings *settings,
                const mf_program **programs, mf_error *error)
{
    mf_plan **plans = MF_NEW(graph->pool, mf_plan *, count);
    for (int at = 0; at < count; at++) {
        plans[at] = mf_plan_program(graph, purposes[at], settings, error);
        if (!plans[at])
            return false;
    }
    return mf_load_plans(plans, count, settings, programs, error);
}
