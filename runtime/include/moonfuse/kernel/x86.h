/* What AVX2 and AVX-512 share: the intrinsics, and the floating-point control register. */
#ifndef MOONFUSE_KERNEL_X86_H
#define MOONFUSE_KERNEL_X86_H

#include <stdint.h>

/* GCC takes longer to parse <immintrin.h> than to compile a small program, and most of that goes to AVX-512.
 * So for the versions whose builtins are known, avx512.h calls those that the intrinsics stand for, and AVX2
 * includes only the parts that it uses. Those parts let themselves be included only when they see the whole's
 * guard. */
#if defined(__clang__) || __GNUC__ > 14 || defined(_IMMINTRIN_H_INCLUDED) || defined(__AVX512BF16__)
#include <immintrin.h>
#define MF_EITHER(INTRINSIC, BUILTIN) INTRINSIC
#elif defined(__AVX512F__)
#define MF_EITHER(INTRINSIC, BUILTIN) BUILTIN
#else
#define _IMMINTRIN_H_INCLUDED
#include <smmintrin.h>

#include <avxintrin.h>

#include <avx2intrin.h>
#include <fmaintrin.h>
#undef _IMMINTRIN_H_INCLUDED
#endif

static inline void mf_finish_stores(void)
{
    __builtin_ia32_sfence();
}

static inline uint64_t mf_flush_denormals(void)
{
    enum { FLUSH_RESULTS = 1 << 15, FLUSH_OPERANDS = 1 << 6 };
    const unsigned saved = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(saved | FLUSH_RESULTS | FLUSH_OPERANDS);
    return saved;
}

static inline void mf_restore_denormals(uint64_t saved)
{
    __builtin_ia32_ldmxcsr((unsigned)saved);
}

#endif
