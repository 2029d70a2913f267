/* Gives each output and temporary a slot in the arena. Buffers share one if no kernel needs both. A slot has
 * no size until the counts are known: the runtime makes it as large as its largest buffer. */
#include <math.h>

#include "passes/passes.h"

/* The first and last kernels that need a buffer. */
typedef struct {
    int first, last;
} lifetime;

typedef struct {
    double elements; /* at typical sizes */
    int last;        /* kernel that may run while the buffer that has it now is needed */
} slot;

typedef MF_LIST(slot) slot_list;

static lifetime *find_lifetimes(const mf_plan *plan)
{
    lifetime *lifetimes = MF_NEW(plan->pool, lifetime, plan->buffers.count);
    for (int index = plan->kernels.count - 1; index >= 0; index--)
        MF_EACH (mf_argument, argument, plan->kernels.items[index].arguments) {
            if (argument->buffer < 0)
                continue;
            lifetime *life = &lifetimes[argument->buffer];
            const int last =
                plan->buffers.items[argument->buffer].role == MF_OUTPUT ? plan->kernels.count : index;
            *life = (lifetime){index, last > life->last ? last : life->last};
        }
    return lifetimes;
}

/* Threads split buffers of one size at the same place, so that each finds its part of such a slot in its own
 * cache. That outweighs the memory saved by mixing sizes, until buffers are too large to stay in a cache. */
static bool suits(const slot *free, double elements)
{
    enum { CACHED_ELEMENTS = 1 << 20 };
    return free->elements == elements || fmin(free->elements, elements) > CACHED_ELEMENTS;
}

/* The free slot that is nearest in size, or -1. */
static int best_slot(const slot_list *slots, double elements, lifetime life)
{
    int best = -1;
    for (int at = 0; at < slots->count; at++) {
        const slot *free = &slots->items[at];
        if (free->last < life.first && suits(free, elements) &&
            (best < 0 || fabs(free->elements - elements) < fabs(slots->items[best].elements - elements)))
            best = at;
    }
    return best;
}

/* The kernels for which a slot stays unused. Large kernels gain less by overlapping, and their slots cost
 * more. */
static int rest_for(const mf_target *target, double elements)
{
    enum { LARGE = 1 << 20 };
    return elements > LARGE ? target->kernels_at_once / 4 : target->kernels_at_once;
}

bool mf_check_slots(const mf_plan *plan, mf_error *error)
{
    int *holders = MF_NEW(plan->pool, int, plan->slot_count);
    MF_EACH (mf_kernel, kernel, plan->kernels) {
        MF_EACH (mf_argument, argument, kernel->arguments)
            if (argument->written && argument->buffer >= 0 &&
                mf_is_in_arena(&plan->buffers.items[argument->buffer]))
                holders[plan->buffers.items[argument->buffer].slot] = argument->buffer + 1;
        MF_EACH (mf_argument, argument, kernel->arguments) {
            const mf_buffer *buffer = argument->buffer >= 0 ? &plan->buffers.items[argument->buffer] : NULL;
            if (buffer && mf_is_in_arena(buffer) && holders[buffer->slot] != argument->buffer + 1)
                return mf_fail(error, "internal error: a kernel finds \"%s\" overwritten", buffer->name);
        }
    }
    MF_EACH (mf_buffer, buffer, plan->buffers)
        if (buffer->role == MF_OUTPUT && holders[buffer->slot] != buffer - plan->buffers.items + 1)
            return mf_fail(error, "internal error: the output \"%s\" is overwritten", buffer->name);
    return true;
}

/* Lowering lists buffers in the order that kernels first write them. */
bool mf_plan_memory(mf_compilation *compilation)
{
    mf_plan *plan = compilation->plan;
    const lifetime *lifetimes = find_lifetimes(plan);
    slot_list slots = {0};
    MF_EACH (mf_buffer, buffer, plan->buffers) {
        if (!mf_is_in_arena(buffer))
            continue;
        const lifetime life = lifetimes[buffer - plan->buffers.items];
        const double elements = mf_typical_elements(&plan->graph->counts, &buffer->shape);
        buffer->slot = plan->fused ? best_slot(&slots, elements, life) : -1;
        if (buffer->slot < 0) {
            buffer->slot = slots.count;
            MF_PUSH(plan->pool, slots, (slot){0});
        }
        slots.items[buffer->slot] = (slot){fmax(elements, slots.items[buffer->slot].elements),
                                           life.last + rest_for(compilation->target, elements)};
    }
    plan->slot_count = slots.count;
    return mf_check_slots(plan, compilation->error);
}
