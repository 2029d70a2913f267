/* Lists the launches of a step on a GPU, and gives each a stream, so that those that need nothing of each
 * other's run side by side. Most kernels of a small model fill only a part of a GPU: the two directions of a
 * BiLSTM, say, or a weight's gradient.
 *
 * It runs after memory is planned, since two buffers that share a slot put their kernels in order too. The
 * load-time kernels keep stream 0, and are over before any step. */
#include "moonfuse/cuda/program.h"
#include "passes/passes.h"

typedef MF_LIST(int) launch_numbers;

/* Who has used a buffer, or a slot that several share. */
typedef struct {
    int writer; /* the launch that loads the batch, if no other has written it */
    launch_numbers readers;
} history;

typedef struct {
    mf_pool *pool;
    const mf_plan *plan;
    history *histories; /* by buffer, and then by slot */
    /* By launch, and then by stream: the latest launch that is sure to be over once this one is, or -1. */
    int (*over)[MF_STREAMS];
    int latest[MF_STREAMS]; /* the launch that each stream was given last, or -1 */
} assigner;

static history *history_of(const assigner *a, int index)
{
    const mf_buffer *buffer = &a->plan->buffers.items[index];
    return &a->histories[mf_is_in_arena(buffer) ? a->plan->buffers.count + buffer->slot : index];
}

static void use_buffer(assigner *a, int launch, int buffer, bool writes, launch_numbers *needs)
{
    history *past = history_of(a, buffer);
    MF_PUSH(a->pool, *needs, past->writer);
    if (!writes) {
        MF_PUSH(a->pool, past->readers, launch);
        return;
    }
    MF_EACH (int, reader, past->readers)
        MF_PUSH(a->pool, *needs, *reader);
    *past = (history){.writer = launch};
}

/* The launches that must be over before this one starts. It may be among them itself. */
static launch_numbers find_needs(assigner *a, int index, int first_update)
{
    const mf_planned_launch *launch = &a->plan->launches.items[index];
    const mf_kernel *kernel = &a->plan->kernels.items[launch->kernel];
    launch_numbers needs = {0};
    MF_PUSH(a->pool, needs, 0);
    if (launch->action == MF_WATCH_RESULT) {
        use_buffer(a, index, kernel->arguments.items[kernel->product.result.argument].buffer, false, &needs);
        return needs;
    }
    MF_EACH (mf_argument, argument, kernel->arguments)
        if (argument->buffer >= 0)
            use_buffer(a, index, argument->buffer, argument->written, &needs);
    for (int earlier = 1 + a->plan->load_count; index >= first_update && earlier < first_update; earlier++)
        MF_PUSH(a->pool, needs, earlier); /* any of them may raise a fault */
    return needs;
}

static void add_over(int *over, const int *more)
{
    for (int stream = 0; stream < MF_STREAMS; stream++)
        over[stream] = more[stream] > over[stream] ? more[stream] : over[stream];
}

/* Prefers a stream that is idle by the time the launch can start, and of those the one that was used last.
 * Otherwise it takes the one that was used longest ago. */
static int choose_stream(const assigner *a, const int *over)
{
    int idle = -1, oldest = 0;
    for (int stream = 0; stream < MF_STREAMS; stream++) {
        if (a->latest[stream] == over[stream] && (idle < 0 || a->latest[stream] > a->latest[idle]))
            idle = stream;
        oldest = a->latest[stream] < a->latest[oldest] ? stream : oldest;
    }
    return idle >= 0 ? idle : oldest;
}

/* Takes the latest launch that is still needed first, since waiting for it may cover earlier ones. */
static launch_numbers fewest_waits(const assigner *a, const int *needed, int *over)
{
    launch_numbers waits = {0};
    for (;;) {
        int latest = -1;
        for (int stream = 0; stream < MF_STREAMS; stream++)
            latest = needed[stream] > over[stream] && needed[stream] > latest ? needed[stream] : latest;
        if (latest < 0)
            return waits;
        MF_PUSH(a->pool, waits, latest);
        add_over(over, a->over[latest]);
    }
}

static void assign(assigner *a, int index, launch_numbers needs)
{
    int needed[MF_STREAMS];
    int *over = a->over[index];
    for (int stream = 0; stream < MF_STREAMS; stream++)
        needed[stream] = over[stream] = -1;
    MF_EACH (int, need, needs)
        if (*need != index)
            add_over(needed, a->over[*need]);
    mf_planned_launch *launch = &a->plan->launches.items[index];
    launch->stream = choose_stream(a, needed);
    if (a->latest[launch->stream] >= 0)
        add_over(over, a->over[a->latest[launch->stream]]);
    const launch_numbers waits = fewest_waits(a, needed, over);
    launch->waits = waits.items;
    launch->wait_count = waits.count;
    over[launch->stream] = a->latest[launch->stream] = index;
}

/* Gives the place of the first launch that updates weights, or else their number. */
static int list_launches(mf_plan *plan)
{
    MF_PUSH(plan->pool, plan->launches, (mf_planned_launch){.action = MF_LOAD_BATCH});
    int first_update = plan->launches.count;
    for (int index = 0; index < plan->kernels.count; index++) {
        const mf_product *product = &plan->kernels.items[index].product;
        MF_PUSH(plan->pool, plan->launches, (mf_planned_launch){.action = MF_RUN_KERNEL, .kernel = index});
        if (product->by_library && product->store.watched)
            MF_PUSH(plan->pool, plan->launches,
                    (mf_planned_launch){.action = MF_WATCH_RESULT, .kernel = index});
        if (index < plan->first_update)
            first_update = plan->launches.count;
    }
    return first_update;
}

bool mf_overlap_launches(mf_compilation *compilation)
{
    typedef int by_stream[MF_STREAMS];
    if (compilation->target->device != MF_CUDA)
        return true;
    mf_plan *plan = compilation->plan;
    const int first_update = list_launches(plan);
    assigner a = {plan->pool, plan, MF_NEW(plan->pool, history, plan->buffers.count + plan->slot_count),
                  .over = MF_NEW(plan->pool, by_stream, plan->launches.count)};
    for (int stream = 0; stream < MF_STREAMS; stream++)
        a.latest[stream] = -1;
    assign(&a, 0, (launch_numbers){0});
    for (int index = 1 + plan->load_count; index < plan->launches.count; index++)
        assign(&a, index, find_needs(&a, index, first_update));
    return true;
}
