/* The folder of compiled programs.
 *
 * An entry is named after a hash of all that went into it, and only ever appears by a rename. So processes
 * share the folder without locks, and one that is killed leaves nothing that another would load. */
#ifndef MF_BACKEND_TOOLCHAIN_CACHE_H
#define MF_BACKEND_TOOLCHAIN_CACHE_H

#include <stdint.h>

#include "moonfuse/files.h"

enum { MF_CACHE_LIMIT_BYTES = 256 << 20 };

typedef struct {
    uint64_t halves[2];
} mf_cache_key; /* starts as {0} */

void mf_add_to_key(mf_cache_key *key, const char *text);
void mf_add_bytes_to_key(mf_cache_key *key, const char *bytes, size_t size_bytes);

/* $MOONFUSE_CACHE, or else moonfuse/ in the user's cache folder. It may not exist yet. */
bool mf_find_cache(mf_path *folder, mf_error *error);

mf_path mf_cache_entry(const char *folder, mf_cache_key key, const char *suffix);

/* Makes the folder if need be, and writes the source of an entry, for a compiler and its messages. */
bool mf_cache_source(const char *folder, const char *path, const char *text, mf_error *error);

/* Whether an entry exists. If so, it now counts as just used. */
bool mf_touch_entry(const char *path);

/* Removes the entries that were used longest ago, until the rest fit the limit. It spares other files, and
 * entries so recent that a process may be about to load them. */
void mf_trim_cache(const char *folder);

#endif
