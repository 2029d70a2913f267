/* Splits UTF-8 text into runs of letters and digits, single marks and single CJK characters. */
#ifndef MF_DATA_TEXT_TOKENIZE_H
#define MF_DATA_TEXT_TOKENIZE_H

#include <stdbool.h>
#include <stddef.h>

/* A place in a text. Characters are code points. */
typedef struct {
    size_t byte, character;
} mf_text_offset;

typedef struct {
    mf_text_offset start, end; /* the end is excluded */
} mf_token;

/* The size of the longest start of `text` that is UTF-8 without a zero byte. */
size_t mf_valid_utf8_bytes(const char *text, size_t size_bytes);

/* Moves `token`, which starts as {0}, to the next one. Returns false at the end. `text` must be valid. */
bool mf_next_token(const char *text, size_t size_bytes, mf_token *token);

/* The form that a vocabulary keeps: lower case, in Unicode's form NFKC. The caller frees it. */
char *mf_fold_word(const char *word, size_t size_bytes);

#endif
