#include "base/listener.h"

static _Thread_local const moonfuse_callbacks *current;

static void pass_note_on(void *unused, const char *text)
{
    (void)unused;
    if (current->note)
        current->note(current->context, text);
}

const moonfuse_callbacks *mf_listen(const moonfuse_callbacks *listener)
{
    const moonfuse_callbacks *earlier = current;
    current = listener;
    mf_redirect_notes((mf_note_receiver){.receive = listener ? pass_note_on : NULL});
    return earlier;
}

void mf_send_progress(const moonfuse_progress *progress)
{
    if (current && current->progress)
        current->progress(current->context, progress);
}

void mf_send_deadline(const char *script, int64_t nanoseconds)
{
    if (current && current->deadline)
        current->deadline(current->context, script, nanoseconds);
}

bool mf_is_asked_to_stop(void)
{
    return current && current->should_stop && current->should_stop(current->context);
}
