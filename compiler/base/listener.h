/* Whoever hears of the work that this thread does: the callbacks of the library's caller. They belong to the
 * thread, so that code at any depth can reach them, and two calls never share them. */
#ifndef MF_BASE_LISTENER_H
#define MF_BASE_LISTENER_H

#include "moonfuse.h"
#include "moonfuse/notes.h"

/* Returns the listener that it replaces. With NULL, as at first, notes go to standard error. */
const moonfuse_callbacks *mf_listen(const moonfuse_callbacks *listener);

/* Each makes one of the callbacks, if the listener has it. mf_send_note makes `note`. */
void mf_send_progress(const moonfuse_progress *progress);
void mf_send_deadline(const char *script, int64_t nanoseconds);
bool mf_is_asked_to_stop(void);

#endif
