/* The library of routines, which is built once for each instruction set. */
#include "moonfuse/routines.h"
