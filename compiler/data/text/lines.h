/* Reads UTF-8 text a line at a time, from a pipe or a file, which may be gzipped. */
#ifndef MF_DATA_TEXT_LINES_H
#define MF_DATA_TEXT_LINES_H

#include <stddef.h>
#include <stdint.h>

#include "moonfuse/error.h"

enum {
    MF_MAX_LINE_BYTES =
        256 << 20,     /* room for a corpus on one line, yet a file with no line ends cannot fill memory */
    MF_GARBLED = 0x1A, /* ASCII's "substitute" */
};

typedef struct {
    const char *name;  /* for messages */
    int64_t number;    /* of the last line, from 1 */
    const char *text;  /* that line, without its ending or a byte-order mark. NULL at the end of the input */
    size_t size_bytes; /* no NUL ends it */
    bool typed;        /* the input is a terminal */
    bool is_folder;    /* and so has files in place of lines */
    int64_t file_count, file_number; /* of a folder: all of them, and the place of the last that was read */

    /* If set, called before waiting for input that has not come yet. Returning false fails the read. */
    bool (*before_waiting)(void *context, mf_error *error);
    /* If set, a task may go on past an entry that it cannot read, having told this why. */
    bool (*after_bad_entry)(void *context, const mf_error *fault, mf_error *error);
    void *context;

    int descriptor;
    struct gzFile_s *file; /* unless it is a pipe or a terminal */
    char *buffer;
    size_t capacity, start, end; /* the unread bytes are buffer[start, end) */
    bool after_return, exhausted;
} mf_lines;

/* A NULL path means standard input. Close it only if this succeeds. */
bool mf_open_lines(mf_lines *lines, const char *path, mf_error *error);
bool mf_open_text_lines(mf_lines *lines, const char *text, mf_error *error); /* of a copy */

/* A line that is not UTF-8 fails, but still sets `text`, with MF_GARBLED for each bad byte. The next line can
 * be read. */
bool mf_read_line(mf_lines *lines, mf_error *error);
void mf_close_lines(mf_lines *lines);

#endif
