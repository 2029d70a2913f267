/* Lines end in LF, CRLF or CR. The buffer is our own because stdio cannot say whether a read would wait. */
#include "data/text/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "data/text/tokenize.h"

enum { CHUNK_BYTES = 1 << 16 }; /* what a pipe holds by default on Linux */

bool mf_open_lines(mf_lines *lines, const char *path, mf_error *error)
{
    const int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    *lines = (mf_lines){.name = path ? path : "standard input", .descriptor = descriptor};
    if (descriptor < 0)
        return mf_fail(error, "%s: %s", lines->name, strerror(errno));
    lines->typed = isatty(descriptor);
    struct stat status;
    const mode_t mode = fstat(descriptor, &status) == 0 ? status.st_mode : 0;
    lines->is_folder = path && S_ISDIR(mode);
    /* zlib reads ahead, which on a pipe would hold back answers. */
    lines->file = S_ISREG(mode) ? gzdopen(descriptor, "rb") : NULL;
    if (lines->file || !S_ISREG(mode))
        return true;
    close(descriptor);
    return mf_fail(error, "%s: out of memory", lines->name);
}

bool mf_open_text_lines(mf_lines *lines, const char *text, mf_error *error)
{
    *lines = (mf_lines){
        .name = "input", .descriptor = -1, .buffer = strdup(text), .end = strlen(text), .exhausted = true};
    return lines->buffer || mf_fail(error, "out of memory");
}

void mf_close_lines(mf_lines *lines)
{
    if (lines->file)
        gzclose(lines->file);
    else if (lines->descriptor >= 0)
        close(lines->descriptor);
    free(lines->buffer);
}

static bool make_room(mf_lines *lines, mf_error *error)
{
    if (lines->start > 0)
        memmove(lines->buffer, lines->buffer + lines->start, lines->end - lines->start);
    lines->end -= lines->start;
    lines->start = 0;
    if (lines->end > MF_MAX_LINE_BYTES)
        return mf_fail(error, "%s:%" PRId64 ": the line is longer than the limit of %d MiB", lines->name,
                       lines->number + 1, MF_MAX_LINE_BYTES >> 20);
    if (lines->capacity - lines->end >= CHUNK_BYTES)
        return true;
    char *larger = realloc(lines->buffer, 2 * lines->capacity + CHUNK_BYTES);
    if (!larger)
        return mf_fail(error, "%s: out of memory", lines->name);
    lines->buffer = larger;
    lines->capacity = 2 * lines->capacity + CHUNK_BYTES;
    return true;
}

static bool refill(mf_lines *lines, mf_error *error)
{
    if (!make_room(lines, error))
        return false;
    struct pollfd input = {.fd = lines->descriptor, .events = POLLIN};
    if (lines->before_waiting && poll(&input, 1, 0) == 0 && !lines->before_waiting(lines->context, error))
        return false;
    char *room = lines->buffer + lines->end;
    const ssize_t got = lines->file ? gzread(lines->file, room, CHUNK_BYTES)
                                    : TEMP_FAILURE_RETRY(read(lines->descriptor, room, CHUNK_BYTES));
    lines->exhausted = got <= 0;
    int problem = Z_OK;
    if (lines->file)
        gzerror(lines->file, &problem);
    if (problem != Z_OK && problem != Z_ERRNO)
        return mf_fail(error, "%s: this gzipped file is cut short or damaged", lines->name);
    if (got < 0)
        return mf_fail(error, "%s: %s", lines->name, strerror(errno));
    lines->end += (size_t)got;
    return true;
}

/* Reads until the buffer holds a whole line, and gives its size. */
static bool find_ending(mf_lines *lines, size_t *size_bytes, mf_error *error)
{
    for (*size_bytes = 0;;) {
        if (lines->start + *size_bytes == lines->end) {
            if (lines->exhausted)
                return true;
            if (!refill(lines, error))
                return false;
            continue;
        }
        const char byte = lines->buffer[lines->start + *size_bytes];
        const bool ends_last_line = lines->after_return && byte == '\n';
        lines->after_return = !ends_last_line && byte == '\r';
        if (ends_last_line)
            lines->start++;
        else if (byte == '\n' || byte == '\r')
            return true;
        else
            ++*size_bytes;
    }
}

static bool check_encoding(const mf_lines *lines, char *text, size_t size_bytes, mf_error *error)
{
    size_t at = mf_valid_utf8_bytes(text, size_bytes);
    if (at == size_bytes)
        return true;
    mf_fail(error,
            "%s:%" PRId64 ": this is not UTF-8 text (byte %zu of the line is 0x%02X); save the "
            "file as UTF-8 text, or unpack it if it is compressed (a gzipped file needs that only in a pipe)",
            lines->name, lines->number, at + 1, (unsigned char)text[at]);
    for (; at < size_bytes; at += mf_valid_utf8_bytes(text + at, size_bytes - at))
        text[at] = MF_GARBLED;
    return false;
}

bool mf_read_line(mf_lines *lines, mf_error *error)
{
    size_t size_bytes = 0;
    lines->text = NULL;
    if (!find_ending(lines, &size_bytes, error))
        return false;
    if (lines->start == lines->end)
        return true;
    char *text = lines->buffer + lines->start;
    lines->start += size_bytes + (lines->start + size_bytes < lines->end);
    lines->number++;
    const bool is_text = check_encoding(lines, text, size_bytes, error);
    /* On any line, since files get joined with cat. */
    const size_t mark_bytes = size_bytes >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    lines->text = text + mark_bytes;
    lines->size_bytes = size_bytes - mark_bytes;
    return is_text;
}
