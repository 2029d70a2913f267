/* The settings that graph tests compile with. */
#ifndef MF_TESTS_GRAPHS_SETTINGS_H
#define MF_TESTS_GRAPHS_SETTINGS_H

#include <stdlib.h>
#include <string.h>

#include "backend/compile.h"
#include "backend/cpu/isa.h"
#include "support/test.h"

/* For the GPU if MOONFUSE_TEST_TARGET is cuda. Otherwise for the instruction set that MOONFUSE_TEST_ISA
 * names, or else this machine's best. */
static inline mf_settings test_settings(bool fuse)
{
    mf_error error;
    mf_settings settings = {.isa = mf_best_isa(), .fuse = fuse};
    const char *target = getenv("MOONFUSE_TEST_TARGET");
    if (target && strcmp(target, "cuda") == 0)
        settings.device = MF_CUDA;
    const char *isa = getenv("MOONFUSE_TEST_ISA");
    if (isa && *isa)
        assert_succeeds(mf_parse_isa(isa, &settings.isa, &error), error);
    return settings;
}

#endif
