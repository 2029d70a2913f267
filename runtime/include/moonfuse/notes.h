/* Notes: remarks for a person about work that goes on, such as a slower path that had to be taken. */
#ifndef MOONFUSE_NOTES_H
#define MOONFUSE_NOTES_H

#include "moonfuse/error.h"

typedef struct {
    void (*receive)(void *context, const char *text); /* NULL prints each note to standard error */
    void *context;
} mf_note_receiver;

/* It gets the calling thread's notes from now on. Returns the one that it replaces. */
mf_note_receiver mf_redirect_notes(mf_note_receiver receiver);

/* A note has no final line feed. */
void mf_send_note(const char *format, ...) MF_PRINTF(1);

#endif
