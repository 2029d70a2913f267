/* What the headers of one of the hub's replies say. */
#ifndef MF_DATA_PRETRAINED_REPLY_H
#define MF_DATA_PRETRAINED_REPLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MF_NAME_BYTES = 65, MF_HEADER_BYTES = 256 };

/* A text is empty, and a number 0, if the reply gave none. Texts hold printable ASCII alone. */
typedef struct {
    long status;
    char commit[MF_NAME_BYTES];
    char etag[MF_HEADER_BYTES], linked_etag[MF_HEADER_BYTES]; /* without quotes or the mark of a weak one */
    int64_t size_bytes, linked_size_bytes; /* "linked" describes the file that a redirect leads to */
    int64_t range_start;
    int64_t wait_seconds; /* before the next request */
    char error_code[MF_NAME_BYTES], error_message[MF_HEADER_BYTES];
} mf_reply;

/* Takes one line of the headers. A status line starts the reply afresh. */
void mf_take_header(mf_reply *reply, const char *line, size_t size_bytes);

/* Whether it is letters and digits alone, and so is safe in a path and in a URL. */
bool mf_is_commit(const char *text);

#endif
