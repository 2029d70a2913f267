/* The start of a test that is built once for each instruction set. */
#ifndef MF_TESTS_KERNEL_ISA_MAIN_H
#define MF_TESTS_KERNEL_ISA_MAIN_H

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/isa.h"
#include "moonfuse/kernel.h"
#include "support/test.h"

enum { SKIPPED = 77 };

/* Runs before main, whose own code may already use instructions that this processor lacks. */
__attribute__((constructor)) static void skip_unless_isa_runs(void)
{
    if (!mf_isa_runs_here(MF_LANES == 16 ? MF_AVX512 : MF_LANES == 8 ? MF_AVX2 : MF_NEON))
        _Exit(SKIPPED);
}

static inline uint32_t bits_of(float x)
{
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* Equal bits, or both NaN. */
#define assert_same_float(actual, expected)                                        \
    do {                                                                           \
        const float got_ = (actual), wanted_ = (expected);                         \
        if (bits_of(got_) != bits_of(wanted_) && !(isnan(got_) && isnan(wanted_))) \
            fail_msg("%s is %.9g, not %.9g", #actual, got_, wanted_);              \
    } while (0)

#endif
