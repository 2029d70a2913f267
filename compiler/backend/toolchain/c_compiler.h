/* The system's C compiler: what decides the code that it makes, and running it. No shell is involved. */
#ifndef MF_BACKEND_TOOLCHAIN_C_COMPILER_H
#define MF_BACKEND_TOOLCHAIN_C_COMPILER_H

#include <sys/types.h>

#include "backend/toolchain/cache.h"
#include "base/pool.h"

typedef struct {
    mf_pool *pool;
    const char *command, *isa_flags;
    const char *routines_name;  /* the instruction set in the name of a library of routines, or NULL */
    const char *foreign_header; /* if not NULL, which of its kind the compiler finds is part of the key */

    /* Set by mf_open_c_compiler. */
    mf_cache_key key; /* of all but the source. It has none of Moonfuse's paths */
    void *routines;   /* that library, loaded; NULL if each image must have its own routines */
    const char *routines_path;
} mf_c_compiler;

/* It must be closed even if this fails. */
bool mf_open_c_compiler(mf_c_compiler *compiler, mf_error *error);
void mf_close_c_compiler(mf_c_compiler *compiler);

typedef struct {
    pid_t id;   /* 0 if it is not running */
    int output; /* a file in memory, which takes both of its streams */
} mf_process;

/* Compiles a source into a shared library. Whatever was started must be finished. */
bool mf_start_compiling(const mf_c_compiler *compiler, const char *source, const char *library,
                        mf_process *child, mf_error *error);
bool mf_finish_compiling(const mf_c_compiler *compiler, const char *source, mf_process *child,
                         mf_error *error);

#endif
