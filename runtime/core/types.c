/* The table of element types. */
#include "moonfuse/types.h"

#include <math.h>
#include <string.h>

#include "internal.h"

static double read_float(const void *elements, int64_t at)
{
    return ((const float *)elements)[at];
}

static void write_float(void *elements, int64_t at, double value)
{
    ((float *)elements)[at] = (float)value;
}

static double read_int(const void *elements, int64_t at)
{
    return ((const int32_t *)elements)[at];
}

static void write_int(void *elements, int64_t at, double value)
{
    ((int32_t *)elements)[at] = (int32_t)lrint(value);
}

typedef union {
    float value;
    uint32_t bits;
} float_bits;

/* A bfloat16 is the upper half of a float. */
static double read_bfloat16(const void *elements, int64_t at)
{
    return (float_bits){.bits = (uint32_t)((const uint16_t *)elements)[at] << 16}.value;
}

/* Ties go to even. A NaN is made quiet, since its other bits may all be in the lower half. */
static void write_bfloat16(void *elements, int64_t at, double value)
{
    const uint32_t bits = (float_bits){(float)value}.bits;
    const uint32_t rounded = isnan(value) ? bits | 1U << 22 : bits + 0x7FFF + (bits >> 16 & 1);
    ((uint16_t *)elements)[at] = (uint16_t)(rounded >> 16);
}

/* clang-format off */
static const mf_type_info types[] = {
    /*               name    enumerator     in C           bytes  computed as  epsilon */
    [MF_FLOAT]    = {"f32",  "MF_FLOAT",    "float",       4,     MF_FLOAT,    0x1p-23, read_float,    write_float},
    [MF_INT]      = {"i32",  "MF_INT",      "int32_t",     4,     MF_INT,      1,       read_int,      write_int},
    [MF_BFLOAT16] = {"bf16", "MF_BFLOAT16", "mf_bfloat16", 2,     MF_FLOAT,    0x1p-7,  read_bfloat16, write_bfloat16},
};
/* clang-format on */

const mf_type_info *mf_type_of(mf_dtype dtype)
{
    return &types[dtype];
}

bool mf_find_type(const char *name, mf_dtype *dtype)
{
    for (size_t at = 0; at < sizeof types / sizeof *types; at++)
        if (strcmp(types[at].name, name) == 0) {
            *dtype = (mf_dtype)at;
            return true;
        }
    return false;
}

double mf_round_to_type(mf_dtype dtype, double value)
{
    union {
        float as_float;
        int32_t as_int;
        uint16_t as_half;
    } element;
    types[dtype].write(&element, 0, value);
    return types[dtype].read(&element, 0);
}

int64_t mf_bytes_of(mf_dtype dtype, int64_t count)
{
    return mf_capped_product(count, types[dtype].size_bytes);
}
