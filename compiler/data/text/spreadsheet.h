/* Writes CSV that a spreadsheet opens with all text as text. */
#ifndef MF_DATA_TEXT_SPREADSHEET_H
#define MF_DATA_TEXT_SPREADSHEET_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Whether a value is an array of `width` strings and numbers. */
bool mf_is_csv_row(const json_t *row, size_t width);

/* These take such rows. The header starts the file. */
void mf_write_csv_header(const json_t *row, FILE *out);
void mf_write_csv_row(const json_t *row, FILE *out);

/* Whether a spreadsheet might run this UTF-8 text as a formula, or turn it into a value that reads otherwise.
 */
bool mf_spreadsheet_alters(const char *text, size_t size_bytes);

#endif
