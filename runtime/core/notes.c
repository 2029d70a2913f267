#include "moonfuse/notes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local mf_note_receiver current;

mf_note_receiver mf_redirect_notes(mf_note_receiver receiver)
{
    const mf_note_receiver earlier = current;
    current = receiver;
    return earlier;
}

/* A long note is cut short if there is no memory for all of it. */
void mf_send_note(const char *format, ...)
{
    char start[1024], *whole = NULL;
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    if (vsnprintf(start, sizeof start, format, arguments) >= (int)sizeof start &&
        vasprintf(&whole, format, again) < 0)
        whole = NULL;
    va_end(again);
    va_end(arguments);
    if (current.receive)
        current.receive(current.context, whole ? whole : start);
    else
        fprintf(stderr, "%s\n", whole ? whole : start);
    free(whole);
}
