/* Writes source text: indented, wrapped, and with users' text made harmless. */
#ifndef MF_BASE_WRITER_H
#define MF_BASE_WRITER_H

#include <stdio.h>

#include "base/pool.h"

typedef struct {
    FILE *out;
    mf_pool *pool;
    int depth; /* levels of indentation */
} mf_writer;

/* One statement. A long one is broken at spaces outside strings. */
void mf_line(mf_writer *writer, const char *format, ...) MF_PRINTF(2);

/* A line as it is: a comment, a directive, or nothing. */
void mf_verbatim(mf_writer *writer, const char *format, ...) MF_PRINTF(2);
void mf_blank_line(mf_writer *writer);

/* A statement and the "{" after it, and then the "}" with whatever follows it. */
void mf_open_block(mf_writer *writer, const char *format, ...) MF_PRINTF(2);
void mf_close_block(mf_writer *writer, const char *after);

/* Text as a string literal, and as it can stand inside a comment. */
const char *mf_quoted(mf_pool *pool, const char *text);
const char *mf_commented(mf_pool *pool, const char *text);

/* The shortest literal that reads back as this float, or this double. */
const char *mf_float_literal(mf_pool *pool, double value);
const char *mf_double_literal(mf_pool *pool, double value);

/* `list`, then ", " unless it is empty, then the new item. */
const char *mf_listed(mf_pool *pool, const char *list, const char *item);

#endif
