#include "base/terminal.h"

#include <string.h>

/* The size of the control character that the text starts with, or 0. Those from U+0080 take two bytes. */
static size_t control_bytes(const char *text, size_t size_bytes)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] == 0xC2)
        return size_bytes > 1 && bytes[1] >= 0x80 && bytes[1] <= 0x9F ? 2 : 0;
    return (bytes[0] < ' ' && bytes[0] != '\t' && bytes[0] != '\n') || bytes[0] == 0x7F;
}

void mf_mask_controls(char *text)
{
    char *masked = text;
    for (size_t at = 0, size_bytes = strlen(text); at < size_bytes;) {
        const size_t masked_bytes = control_bytes(text + at, size_bytes - at);
        *masked++ = (char)(masked_bytes ? '?' : text[at]);
        at += masked_bytes ? masked_bytes : 1;
    }
    *masked = '\0';
}

/* Standard error has no buffer, so it gets pieces and not single bytes. */
void mf_print_masked(FILE *out, const char *text, size_t size_bytes)
{
    char piece[1024];
    size_t filled = 0;
    for (size_t at = 0; at < size_bytes;) {
        const size_t masked_bytes = control_bytes(text + at, size_bytes - at);
        piece[filled++] = (char)(masked_bytes ? '?' : text[at]);
        at += masked_bytes ? masked_bytes : 1;
        if (filled == sizeof piece || at == size_bytes) {
            fwrite(piece, 1, filled, out);
            filled = 0;
        }
    }
}
