/* Builds generated C with the system's compiler, through a cache, and loads it. */
#ifndef MF_BACKEND_TOOLCHAIN_TOOLCHAIN_H
#define MF_BACKEND_TOOLCHAIN_TOOLCHAIN_H

#include "backend/compile.h"
#include "backend/toolchain/home.h"

/* The flags of all generated code, besides its instruction set's. A multiply and an add fuse only where the
 * code asks, so that a recomputed value has the same bits. */
#define MF_KERNEL_FLAGS "-std=c11 -O2 -pthread -fPIC -ffp-contract=off -fno-math-errno -fwrapv"

/* A piece of C that is cached by itself. It may be compiled in one file with others, so it defines only two
 * names: `symbol`, which it exports, and if it wishes a static function called MF_TITLE. */
typedef struct {
    const char *text, *symbol;
    const char *title; /* what profilers show for that function, or NULL. It is no part of the key */
} mf_unit;

typedef struct {
    void *library; /* NULL if it is not loaded */
    void *address; /* of its symbol */
} mf_loaded_unit;

/* Compiles, side by side, those of the units that the cache lacks, and loads them all or none. Reads $CC,
 * $MOONFUSE_CFLAGS and $MOONFUSE_CACHE. */
bool mf_load_units(const mf_unit *units, int count, const mf_settings *settings, mf_loaded_unit *loaded,
                   mf_error *error);
void mf_unload_units(mf_loaded_unit *loaded, int count);

/* Checks a symbol that is a struct whose first field is MF_PROGRAM_VERSION, as the headers have it. */
bool mf_check_unit_version(const mf_loaded_unit *loaded, mf_error *error);

/* Loads one such symbol, or gives NULL. It stays until the process ends. */
const void *mf_build_and_load(const mf_unit *unit, const mf_settings *settings, mf_error *error);

/* The same for a source that is no program, and needs another compiler, which knows where `header` is. */
const void *mf_build_plugin(const char *text, const char *symbol, const char *compiler, const char *header,
                            mf_error *error);

#endif
