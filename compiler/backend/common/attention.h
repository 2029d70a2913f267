/* Attention has one outline on every target, whose headers give it the same functions. */
#ifndef MF_BACKEND_COMMON_ATTENTION_H
#define MF_BACKEND_COMMON_ATTENTION_H

#include "backend/common/printer.h"

/* An array with a value for each current row and key. */
typedef struct {
    mf_expr *value;
    const char *name;
} mf_pair_array;

typedef MF_LIST(mf_pair_array) mf_pair_arrays;

typedef struct {
    const char *matrix_type; /* what goes before a matrix's braces */
    bool packs_rows;
    /* Fills the arrays, whose values are current, from those of the products. */
    void (*write_pairs)(mf_printer *printer, mf_pair_arrays arrays, const char *const *products);
} mf_attention_style;

/* One iteration of the outer loop. The kernel's roots must be current, and `tile` declared. */
void mf_write_attention(mf_printer *printer, const mf_attention_style *style);

#endif
