/* Shares a launch's blocks among the processors, in an order that changes from launch to launch. */
#include <fenv.h>

#include "gpu/gpu.h"
#include "moonfuse/random.h"

static void flush_subnormals_to_zero(void)
{
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* FTZ and DAZ */
#else
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1U << 24)); /* FZ */
#endif
}

void run_grid(const gpu_launch *launch, const void *arguments)
{
    static uint64_t launch_count;
    const uint64_t seed = mf_mix64(launch_count++);
    const gpu_extent grid = launch->grid, block = launch->block;
    const uint64_t count = (uint64_t)grid.x * grid.y * grid.z;
    const uint64_t first = (seed >> 1) % count;
    const bool backwards = seed & 1;

#pragma omp parallel if (count > 1)
    {
        if (launch->flush_to_zero)
            flush_subnormals_to_zero();
        gpu_here.grid_size = (gpu_index){grid.x, grid.y, grid.z};
        gpu_here.block_size = (gpu_index){block.x, block.y, block.z};
#pragma omp for schedule(guided) nowait
        for (uint64_t iteration = 0; iteration < count; iteration++) {
            const uint64_t at = (first + (backwards ? count - iteration : iteration)) % count;
            gpu_here.block = (gpu_index){at % grid.x, at / grid.x % grid.y, at / grid.x / grid.y};
            run_block(pointer_to(launch->kernel), arguments, seed + at);
        }
        fesetenv(FE_DFL_ENV);
    }
}
