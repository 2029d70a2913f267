/* Gives each output and temporary a slot in the arena. Buffers share one if no kernel needs both. A slot has
 * no size until the counts are known: the runtime makes it as large as its largest buffer.
 *
 * Where kernels run side by side, one that takes over a slot must wait for all that used it. That costs
 * nothing if it needs their results anyway. Otherwise the slot rests until they are likely to be over. */
#include <math.h>

#include "passes/passes.h"

/* Some of the 64 kernels up to a given one, which is bit 0. */
typedef uint64_t kernel_set;

static kernel_set seen_from_later(kernel_set kernels, int distance)
{
    return distance < 64 ? kernels << distance : 0;
}

typedef struct {
    int first, last;  /* of the kernels that need a buffer */
    kernel_set users; /* up to the last */
} lifetime;

typedef struct {
    double size_bytes; /* at typical sizes */
    lifetime taken;    /* of the buffer that has it now */
    int rest;          /* the kernels that may run beside one that uses it */
} slot;

typedef MF_LIST(slot) slot_list;

static lifetime *find_lifetimes(const mf_plan *plan)
{
    lifetime *lifetimes = MF_NEW(plan->pool, lifetime, plan->buffers.count);
    for (int index = 0; index < plan->kernels.count; index++)
        MF_EACH (mf_argument, argument, plan->kernels.items[index].arguments) {
            if (argument->buffer < 0)
                continue;
            lifetime *life = &lifetimes[argument->buffer];
            *life = (lifetime){life->users ? life->first : index, index,
                               seen_from_later(life->users, index - life->last) | 1};
        }
    for (int index = 0; index < plan->buffers.count; index++)
        if (plan->buffers.items[index].role == MF_OUTPUT)
            lifetimes[index].last = plan->kernels.count;
    return lifetimes;
}

/* By kernel: itself, and those whose results it needs, however indirectly. */
static kernel_set *find_ancestors(const mf_plan *plan, const lifetime *lifetimes)
{
    kernel_set *ancestors = MF_NEW(plan->pool, kernel_set, plan->kernels.count);
    for (int index = 0; index < plan->kernels.count; index++) {
        ancestors[index] = 1;
        MF_EACH (mf_argument, argument, plan->kernels.items[index].arguments)
            if (argument->buffer >= 0 && mf_is_in_arena(&plan->buffers.items[argument->buffer])) {
                const int writer = lifetimes[argument->buffer].first;
                ancestors[index] |= seen_from_later(ancestors[writer], index - writer);
            }
    }
    return ancestors;
}

static bool is_free_for(const slot *room, int writer, kernel_set ancestors)
{
    const int distance = writer - room->taken.last;
    const kernel_set running = ~seen_from_later(UINT64_MAX, room->rest + 1);
    return distance > 0 && (seen_from_later(room->taken.users, distance) & running & ~ancestors) == 0;
}

/* Threads split buffers of one size at the same place, so that each finds its part of such a slot in its own
 * cache. That outweighs the memory saved by mixing sizes, until buffers are too large for any core's L2.
 * Slots of that size also cost too much to rest for long, and their kernels gain least by overlapping. */
enum { LARGE_BYTES = 4 << 20 };

static bool suits(const slot *room, double size_bytes)
{
    return room->size_bytes == size_bytes || fmin(room->size_bytes, size_bytes) > LARGE_BYTES;
}

static int rest_for(const mf_target *target, double size_bytes)
{
    return size_bytes > LARGE_BYTES ? target->kernels_at_once / 4 : target->kernels_at_once;
}

/* The free slot that is nearest in size, or -1. */
static int best_slot(const slot_list *slots, double size_bytes, int writer, kernel_set ancestors)
{
    int best = -1;
    for (int at = 0; at < slots->count; at++) {
        const slot *room = &slots->items[at];
        if (is_free_for(room, writer, ancestors) && suits(room, size_bytes) &&
            (best < 0 ||
             fabs(room->size_bytes - size_bytes) < fabs(slots->items[best].size_bytes - size_bytes)))
            best = at;
    }
    return best;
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
    const kernel_set *ancestors = find_ancestors(plan, lifetimes);
    slot_list slots = {0};
    MF_EACH (mf_buffer, buffer, plan->buffers) {
        if (!mf_is_in_arena(buffer))
            continue;
        const lifetime life = lifetimes[buffer - plan->buffers.items];
        const double size_bytes =
            mf_type_of(buffer->dtype)->size_bytes * mf_typical_elements(&plan->graph->counts, &buffer->shape);
        buffer->slot = plan->fused ? best_slot(&slots, size_bytes, life.first, ancestors[life.first]) : -1;
        if (buffer->slot < 0) {
            buffer->slot = slots.count;
            MF_PUSH(plan->pool, slots, (slot){0});
        }
        slots.items[buffer->slot] = (slot){fmax(size_bytes, slots.items[buffer->slot].size_bytes), life,
                                           rest_for(compilation->target, size_bytes)};
    }
    plan->slot_count = slots.count;
    return mf_check_slots(plan, compilation->error);
}
