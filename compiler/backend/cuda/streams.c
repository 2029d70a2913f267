/* Gives launches to streams, so that those that need nothing of each other's run side by side. Most kernels
 * of a small model fill only a part of a GPU: the two directions of a BiLSTM, say, or a weight's gradient. */
#include "backend/cuda/cuda.h"

typedef MF_LIST(int) launch_numbers;

/* Who has used a buffer, or a slot that several share. */
typedef struct {
    int writer; /* the launch that loads the batch, if no other has written it */
    launch_numbers readers;
} history;

typedef struct {
    mf_pool *pool;
    const mf_plan *plan;
    mf_launch *launches;
    history *histories; /* by buffer, and then by slot */
    /* By launch: the latest launch of each stream that is over when it is; -1 for none. */
    int (*over)[MF_STREAMS];
    int latest[MF_STREAMS];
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

static bool watches_product(const mf_plan *plan, const mf_launch *launch)
{
    return !launch->product && plan->kernels.items[launch->kernel].product.by_library;
}

/* The launches that must be over before this one starts. It may be among them itself. */
static launch_numbers find_needs(assigner *a, int index, int first_update)
{
    const mf_launch *launch = &a->launches[index];
    launch_numbers needs = {0};
    MF_PUSH(a->pool, needs, 0);
    if (watches_product(a->plan, launch)) {
        use_buffer(a, index, launch->arguments[0].buffer, false, &needs);
        return needs;
    }
    MF_EACH (mf_argument, argument, a->plan->kernels.items[launch->kernel].arguments)
        if (argument->buffer >= 0)
            use_buffer(a, index, argument->buffer, argument->written, &needs);
    for (int earlier = 0; index >= first_update && earlier < first_update; earlier++)
        MF_PUSH(a->pool, needs, earlier); /* any of them may raise a fault */
    return needs;
}

static void add_over(int *over, const int *more)
{
    for (int stream = 0; stream < MF_STREAMS; stream++)
        over[stream] = more[stream] > over[stream] ? more[stream] : over[stream];
}

/* One that will be idle anyway, and of those the last to become so; or else the one used longest ago. */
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

/* Waits for the latest launch that is still needed, until none is: that one may imply others. */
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
    mf_launch *launch = &a->launches[index];
    launch->stream = choose_stream(a, needed);
    if (a->latest[launch->stream] >= 0)
        add_over(over, a->over[a->latest[launch->stream]]);
    const launch_numbers waits = fewest_waits(a, needed, over);
    launch->waits = waits.items;
    launch->wait_count = waits.count;
    over[launch->stream] = a->latest[launch->stream] = index;
}

void mf_assign_streams(mf_pool *pool, const mf_plan *plan, mf_launch *launches, int count)
{
    typedef int by_stream[MF_STREAMS];
    assigner a = {pool, plan, launches, MF_NEW(pool, history, plan->buffers.count + plan->slot_count),
                  .over = MF_NEW(pool, by_stream, count)};
    for (int stream = 0; stream < MF_STREAMS; stream++)
        a.latest[stream] = -1;
    int first_update = 1;
    while (first_update < count && launches[first_update].kernel < plan->first_update)
        first_update++;
    assign(&a, 0, (launch_numbers){0});
    for (int index = 1; index < count; index++)
        assign(&a, index, find_needs(&a, index, first_update));
}
