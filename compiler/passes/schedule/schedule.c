/* Chooses each kernel's schedule: its tiles, vectors and threads on a CPU, or its grid on a GPU.
 *
 * It runs after lowering, and changes no loop IR. Every choice follows from the loops' typical sizes and the
 * target's description, never from a timing, so a graph always gets the same code. */
#include "passes/passes.h"
#include "passes/schedule/cpu/cpu.h"
#include "passes/schedule/gpu/gpu.h"

bool mf_schedule_kernels(mf_compilation *compilation)
{
    mf_plan *plan = compilation->plan;
    const mf_target *target = compilation->target;
    const bool *multiplied = mf_find_multiplied_buffers(plan);
    MF_EACH (mf_kernel, kernel, plan->kernels) {
        const mf_kernel *twin = &plan->kernels.items[kernel->twin];
        if (twin != kernel) /* one function serves both */
            kernel->schedule = twin->schedule;
        else if (target->device == MF_CPU)
            kernel->schedule =
                (mf_schedule){MF_CPU_SCHEDULE, .cpu = mf_schedule_for_cpu(target, plan, kernel, multiplied)};
        else
            kernel->schedule = (mf_schedule){MF_GPU_SCHEDULE, .gpu = mf_schedule_for_gpu(target, kernel)};
    }
    return true;
}
