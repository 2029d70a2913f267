/* The table of instruction sets, and which of them this processor has. */
#include "backend/cpu/isa.h"

#include <strings.h>
#include <unistd.h>

#include "moonfuse/runner.h"

#define AVX512_FLAGS "-mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mbmi2"

#define KIB INT64_C(1024)

/* The typical caches are those of Skylake-SP and Zen 4, of Zen 2 and 3, and of Neoverse N1. */
static const struct {
    const char *name;
    const char *flags;
    mf_cpu_core typical;
} isas[MF_ISA_COUNT] = {
    /* clang-format off */
    /*                                               lanes  registers  line  L1        L2 */
    [MF_AVX512] = {"avx512", AVX512_FLAGS,          {16,    32,        64,   32 * KIB, 1024 * KIB}},
    [MF_AVX2]   = {"avx2",   "-mavx2 -mfma -mbmi2", {8,     16,        64,   32 * KIB, 512 * KIB}},
    [MF_NEON]   = {"neon",   "-march=armv8-a",      {4,     32,        64,   64 * KIB, 1024 * KIB}},
    /* clang-format on */
};

const char *mf_isa_name(mf_isa isa)
{
    return isas[isa].name;
}

int mf_isa_lanes(mf_isa isa)
{
    return isas[isa].typical.lanes;
}

static int64_t size_here(int name, int64_t typical_bytes)
{
    const long bytes = sysconf(name);
    return bytes > 0 ? bytes : typical_bytes;
}

/* Its usual builds have no bfloat16. */
static bool openblas_multiplies(mf_dtype operands)
{
    return operands == MF_FLOAT;
}

/* Its library is OpenBLAS, which the tiles match. */
mf_target mf_isa_target(mf_isa isa, bool for_any_machine)
{
    mf_cpu_core core = isas[isa].typical;
    if (!for_any_machine && mf_isa_runs_here(isa)) {
        core.cache_line_bytes = size_here(_SC_LEVEL1_DCACHE_LINESIZE, core.cache_line_bytes);
        core.l1_bytes = size_here(_SC_LEVEL1_DCACHE_SIZE, core.l1_bytes);
        core.l2_bytes = size_here(_SC_LEVEL2_CACHE_SIZE, core.l2_bytes);
    }
    return (mf_target){
        .name = isas[isa].name, .device = MF_CPU, .cpu = core, .library.multiplies = openblas_multiplies};
}

bool mf_parse_isa(const char *name, mf_isa *isa, mf_error *error)
{
    for (int at = 0; at < MF_ISA_COUNT; at++) {
        if (strcasecmp(name, isas[at].name) == 0) {
            *isa = (mf_isa)at;
            return true;
        }
    }
    return mf_fail(error, "unknown instruction set \"%s\"; choose avx512, avx2 or neon", name);
}

#if defined(__x86_64__)

bool mf_isa_runs_here(mf_isa isa)
{
    return mf_processor_features() & (isa == MF_AVX512 ? MF_HAS_AVX512 : isa == MF_AVX2 ? MF_HAS_AVX2 : 0);
}

static bool has_bf16(mf_isa isa)
{
    return isa == MF_AVX512 && (!mf_isa_runs_here(isa) || mf_processor_features() & MF_HAS_AVX512_BF16);
}

mf_isa mf_best_isa(void)
{
    return mf_isa_runs_here(MF_AVX512) ? MF_AVX512 : MF_AVX2;
}

#elif defined(__aarch64__)

bool mf_isa_runs_here(mf_isa isa)
{
    return isa == MF_NEON;
}

static bool has_bf16(mf_isa isa)
{
    return isa == MF_AVX512;
}

mf_isa mf_best_isa(void)
{
    return MF_NEON;
}

#else
#error "Moonfuse runs on x86-64 and arm64"
#endif

bool mf_check_isa(mf_isa isa, mf_error *error)
{
    if (mf_isa_runs_here(isa))
        return true;
    if (!mf_isa_runs_here(mf_best_isa()))
        return mf_fail(error, "this processor lacks AVX2, FMA or BMI2, which generated code needs");
    return mf_fail(error, "this processor cannot run %s code; use --isa %s", mf_isa_name(isa),
                   mf_isa_name(mf_best_isa()));
}

bool mf_isa_emulates(mf_isa isa, mf_dtype precision)
{
    return precision == MF_BFLOAT16 && !has_bf16(isa);
}

const char *mf_isa_flags(mf_isa isa, mf_dtype precision)
{
    return precision == MF_BFLOAT16 && has_bf16(isa) ? AVX512_FLAGS " -mavx512bf16" : isas[isa].flags;
}
