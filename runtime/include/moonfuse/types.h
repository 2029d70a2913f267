/* Element types. All that Moonfuse knows of one is its row in the table of core/types.c. */
#ifndef MOONFUSE_TYPES_H
#define MOONFUSE_TYPES_H

#include <stdbool.h>
#include <stdint.h>

/* Inputs, weights and outputs are floats or integers, and comparisons give the integers 0 and 1. The other
 * types only hold the operands of matrix products. */
typedef enum { MF_FLOAT, MF_INT, MF_BFLOAT16 } mf_dtype;

typedef struct {
    const char *name;       /* in messages, and for --precision */
    const char *enumerator; /* its mf_dtype, as generated code spells it */
    const char *c_type;     /* of an element in memory, in C and CUDA */
    int size_bytes;
    mf_dtype computed_as; /* the type of arithmetic on its values */
    double epsilon;       /* the distance from 1 to the next value */

    /* To and from a double. Writing rounds to the nearest value. */
    double (*read)(const void *elements, int64_t at);
    void (*write)(void *elements, int64_t at, double value);
} mf_type_info;

const mf_type_info *mf_type_of(mf_dtype dtype);

/* False if no type has that name. */
bool mf_find_type(const char *name, mf_dtype *dtype);

/* The nearest value that the type has. */
double mf_round_to_type(mf_dtype dtype, double value);

/* The size of that many elements. It stops at INT64_MAX. */
int64_t mf_bytes_of(mf_dtype dtype, int64_t count);

#endif
