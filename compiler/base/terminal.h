/* Text from a script or a corpus may hold control characters, with which it could drive a terminal. These
 * show a question mark for each, apart from tabs and line feeds. */
#ifndef MF_BASE_TERMINAL_H
#define MF_BASE_TERMINAL_H

#include <stdio.h>

void mf_mask_controls(char *text);
void mf_print_masked(FILE *out, const char *text, size_t size_bytes);

#endif
