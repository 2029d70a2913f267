/* A step is a table of calls (mf_calls in program.h), which every thread goes through in order. */
#ifndef MOONFUSE_KERNEL_CALLS_H
#define MOONFUSE_KERNEL_CALLS_H

#include "moonfuse/kernel/threads.h"

/* Kernels stay functions of their own, for profilers, and because inlining would lose their `restrict`. */
#define MF_KERNEL __attribute__((noinline)) static void

/* Defines a kernel's entry, which passes it the arguments of a row of the table. */
#define MF_ENTRY(NAME, CALL)                                                \
    void NAME(mf_step *step, void *const *pointers, const int64_t *numbers) \
    {                                                                       \
        (void)pointers, (void)numbers;                                      \
        CALL;                                                               \
    }

/* The fields of a row. */
#define MF_POINTERS(...)                                                                  \
    .pointer_count = sizeof((int[]){__VA_ARGS__}) / sizeof(int), .buffers = (const int[]) \
    {                                                                                     \
        __VA_ARGS__                                                                       \
    }
#define MF_LITERALS(...)              \
    .literals = (const void *const[]) \
    {                                 \
        __VA_ARGS__                   \
    }
#define MF_NUMBERS(...)          \
    .numbers = (const int64_t[]) \
    {                            \
        __VA_ARGS__              \
    }

/* Runs this thread's share of step->calls. It is the `run` of every generated program. */
MF_ROUTINE void mf_run_calls(mf_step *step);

#endif
