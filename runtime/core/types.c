/* The table of types.h, as data. */
#include "moonfuse/types.h"

#include <string.h>

#include "internal.h"

#define AS_ROW(DTYPE, NAME, C_TYPE, BYTES, COMPUTED_AS, EPSILON, GROUP, CONVERSIONS) \
    {NAME,                                                                           \
     #DTYPE,                                                                         \
     #C_TYPE,                                                                        \
     BYTES,                                                                          \
     COMPUTED_AS,                                                                    \
     EPSILON,                                                                        \
     GROUP,                                                                          \
     mf_read_##CONVERSIONS,                                                          \
     mf_write_##CONVERSIONS},
static const mf_type_info types[] = {MF_EACH_TYPE(AS_ROW)};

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
