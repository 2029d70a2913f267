/* The routines: the parts of kernels that are the same for every graph, such as products' micro-kernels.
 *
 * The headers under kernel/ declare each as MF_ROUTINE, and these define them. Moonfuse's build compiles them
 * into a shared library for each instruction set (cmake/routines.cmake), and the code that Moonfuse compiles
 * for itself defines MF_LINKS_ROUTINES and calls that library. Any other build, such as that of `gen` or of
 * an export, gets them from kernel.h as static functions, and needs nothing else. */
#ifndef MOONFUSE_ROUTINES_H
#define MOONFUSE_ROUTINES_H

#include "moonfuse/routines/attention.h"
#include "moonfuse/routines/blas.h"
#include "moonfuse/routines/blocks.h"
#include "moonfuse/routines/calls.h"
#include "moonfuse/routines/dots.h"
#include "moonfuse/routines/groups.h"
#include "moonfuse/routines/packed.h"
#include "moonfuse/routines/product.h"
#include "moonfuse/routines/quantised.h"
#include "moonfuse/routines/scan.h"
#include "moonfuse/routines/sort.h"
#include "moonfuse/routines/threads.h"

#endif
