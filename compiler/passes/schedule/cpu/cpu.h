/* Choosing schedules for a CPU. */
#ifndef MF_PASSES_SCHEDULE_CPU_CPU_H
#define MF_PASSES_SCHEDULE_CPU_CPU_H

#include "ir/loops/plan.h"
#include "passes/target.h"

/* kernels.c */

/* By buffer: whether a product kernel uses it. */
const bool *mf_find_multiplied_buffers(const mf_plan *plan);

mf_cpu_schedule mf_schedule_for_cpu(const mf_target *target, const mf_plan *plan, const mf_kernel *kernel,
                                    const bool *multiplied);

/* nests.c */

mf_cpu_nest mf_schedule_cpu_nest(const mf_cpu_core *core, const mf_kernel *kernel, const mf_nest *nest,
                                 bool is_shared);

/* vectorise.c */

/* The variable of the loop that is cheapest to run by vectors, or MF_NO_VECTORS if none can be. */
int mf_choose_vector_loop(const mf_kernel *kernel, const mf_nest *nest, int lanes);

/* product.c */

/* Sets the schedule's `share` and `product`. */
void mf_schedule_cpu_packing(const mf_kernel *kernel, mf_cpu_schedule *schedule);
void mf_schedule_cpu_product(const mf_target *target, const mf_kernel *kernel, mf_cpu_schedule *schedule);

#endif
