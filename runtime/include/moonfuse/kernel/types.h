/* The vector types, once MF_LANES is known. They are the vector extensions of GCC and clang: operators work
 * lane by lane, a scalar operand stands for all lanes, a cast between two of them keeps the bits, and a
 * comparison gives a mask, which is all ones in the lanes where it holds. */
#ifndef MOONFUSE_KERNEL_TYPES_H
#define MOONFUSE_KERNEL_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef float mf_vec __attribute__((vector_size(4 * MF_LANES)));
typedef int32_t mf_ivec __attribute__((vector_size(4 * MF_LANES)));
typedef uint32_t mf_uvec __attribute__((vector_size(4 * MF_LANES)));
typedef double mf_dvec __attribute__((vector_size(4 * MF_LANES))); /* half as many lanes */

/* Forced, because a call would spill every vector register that its caller's loop keeps. Unoptimised code
 * keeps none, and compiles twice as fast without. */
#ifdef __OPTIMIZE__
#define MF_INLINE static inline __attribute__((always_inline))
#else
#define MF_INLINE static inline
#endif

#endif
