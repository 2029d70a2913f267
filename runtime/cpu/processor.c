/* Whether this processor has the instructions that a program was compiled with. */
#include "moonfuse/runner.h"

#if defined(__x86_64__)

int mf_processor_features(void)
{
    __builtin_cpu_init(); /* since a constructor may be the caller */
    const bool avx2 =
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    const bool bf16 = avx512 && __builtin_cpu_supports("avx512bf16");
    return (avx2 ? MF_HAS_AVX2 : 0) | (avx512 ? MF_HAS_AVX512 : 0) | (bf16 ? MF_HAS_AVX512_BF16 : 0);
}

#else

int mf_processor_features(void)
{
    return 0;
}

#endif

bool mf_check_processor(const mf_program *program, mf_error *error)
{
    const int missing = program->features & ~mf_processor_features();
    if (missing & MF_HAS_AVX2)
        return mf_fail(error, "this processor lacks AVX2, FMA or BMI2, which generated code needs");
    if (missing & MF_HAS_AVX512)
        return mf_fail(error,
                       "this processor lacks AVX-512, which the code of \"%s\" was built for: generate or "
                       "export it again with --isa avx2",
                       program->name);
    if (missing)
        return mf_fail(error,
                       "this processor lacks AVX-512 BF16, which the code of \"%s\" was built for: "
                       "generate or export it again with --precision f32",
                       program->name);
    return true;
}
