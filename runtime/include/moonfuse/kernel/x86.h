/* What AVX2 and AVX-512 share: the intrinsics, and the floating-point control register. */
#ifndef MOONFUSE_KERNEL_X86_H
#define MOONFUSE_KERNEL_X86_H

#include <stdint.h>

/* GCC takes 0.3 s to parse <immintrin.h>, which is longer than it spends on a small program. The parts that
 * we use take a fifth of that, but only let themselves be included when they see its guard. */
#if defined(__clang__) || __GNUC__ > 14 || defined(_IMMINTRIN_H_INCLUDED) || defined(__AVX512BF16__)
#include <immintrin.h>
#else
#define _IMMINTRIN_H_INCLUDED
#include <smmintrin.h>

#include <avxintrin.h>

#include <avx2intrin.h>
#include <fmaintrin.h>
#ifdef __AVX512F__
#include <avx512fintrin.h>
#endif
#undef _IMMINTRIN_H_INCLUDED
#endif

static inline void mf_finish_stores(void)
{
    _mm_sfence();
}

static inline uint64_t mf_flush_denormals(void)
{
    enum { FLUSH_RESULTS = 1 << 15, FLUSH_OPERANDS = 1 << 6 };
    const unsigned saved = _mm_getcsr();
    _mm_setcsr(saved | FLUSH_RESULTS | FLUSH_OPERANDS);
    return saved;
}

static inline void mf_restore_denormals(uint64_t saved)
{
    _mm_setcsr((unsigned)saved);
}

#endif
