/* Builds generated C with the system's compiler, through a cache, and loads it. */
#ifndef MF_BACKEND_TOOLCHAIN_TOOLCHAIN_H
#define MF_BACKEND_TOOLCHAIN_TOOLCHAIN_H

#include "backend/compile.h"

/* The flags of all generated code, besides its instruction set's. A multiply and an add fuse only where the
 * code asks, so that a recomputed value has the same bits. */
#define MF_KERNEL_FLAGS "-std=c11 -O2 -pthread -fPIC -ffp-contract=off -fno-math-errno -fwrapv"

/* The folder that holds graphs/ and runtime/: $MOONFUSE_HOME, or else the installed one, or else the one that
 * Moonfuse was built from. */
const char *mf_home(void);

/* Likewise that of the command and the runtime's library, which $MOONFUSE_BUILD may name. */
const char *mf_program_folder(void);

typedef struct {
    const char *text;
    const char *symbol; /* of the mf_program that it defines */
} mf_source;

/* Compiles, side by side, those of the sources that the cache lacks, and loads them all. The programs stay
 * loaded until the process ends. Reads $CC, $MOONFUSE_CFLAGS and $MOONFUSE_CACHE. */
bool mf_build_and_load(const mf_source *sources, int count, const mf_settings *settings,
                       const mf_program **programs, mf_error *error);

/* The same for a source that is no program, and needs another compiler, which knows where `header` is. The
 * symbol is a struct that starts with MF_PROGRAM_VERSION. */
const void *mf_build_plugin(const char *text, const char *symbol, const char *compiler, const char *header,
                            mf_error *error);

#endif
