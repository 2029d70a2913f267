/* All that generated code includes. The instruction set is the best that the compiler's flags enable. */
#ifndef MOONFUSE_KERNEL_H
#define MOONFUSE_KERNEL_H

#include <math.h>

#include "moonfuse/program.h"

#include "moonfuse/kernel/accumulate.h"
#include "moonfuse/kernel/attention.h"
#include "moonfuse/kernel/blas.h"
#include "moonfuse/kernel/calls.h"
#include "moonfuse/kernel/dots.h"
#include "moonfuse/kernel/elementwise.h"
#include "moonfuse/kernel/groups.h"
#include "moonfuse/kernel/guards.h"
#include "moonfuse/kernel/integers.h"
#include "moonfuse/kernel/maths.h"
#include "moonfuse/kernel/packed.h"
#include "moonfuse/kernel/product.h"
#include "moonfuse/kernel/quantised.h"
#include "moonfuse/kernel/scan.h"
#include "moonfuse/kernel/sort.h"
#include "moonfuse/kernel/threads.h"
#include "moonfuse/kernel/vector.h"

#ifndef MF_LINKS_ROUTINES
#include "moonfuse/routines.h"
#endif

/* For mf_program.features. They follow from the compiler's flags, which may not be those that `gen` chose. */
#if defined(__AVX512BF16__)
#define MF_COMPILED_FEATURES (MF_HAS_AVX2 | MF_HAS_AVX512 | MF_HAS_AVX512_BF16)
#elif defined(__AVX512F__)
#define MF_COMPILED_FEATURES (MF_HAS_AVX2 | MF_HAS_AVX512)
#elif defined(__AVX2__)
#define MF_COMPILED_FEATURES MF_HAS_AVX2
#else
#define MF_COMPILED_FEATURES 0
#endif

#endif
