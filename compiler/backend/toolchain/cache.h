/* The folder of compiled code, which processes share without locks.
 *
 * What a compiler makes, an image, is named after the hash of its own bytes, so damage is seen before it is
 * loaded. A link is a small file, named after the key of all that went into some code, that says which image
 * holds it. Many links may lead to one image. Files appear only by a rename, and any of them may be lost: the
 * code is then compiled again. */
#ifndef MF_BACKEND_TOOLCHAIN_CACHE_H
#define MF_BACKEND_TOOLCHAIN_CACHE_H

#include <stdint.h>

#include "moonfuse/files.h"

enum { MF_CACHE_LIMIT_BYTES = 256 << 20 }; /* a round figure: thousands of programs, and little of a disk */

typedef struct {
    uint64_t halves[2];
} mf_cache_key; /* starts as {0} */

void mf_add_to_key(mf_cache_key *key, const char *text);
bool mf_is_same_key(mf_cache_key a, mf_cache_key b);

typedef struct {
    char digits[33];
} mf_key_text;
mf_key_text mf_spell_key(mf_cache_key key);

/* $MOONFUSE_CACHE, or else moonfuse/ in the user's cache folder. It may not exist yet. */
bool mf_find_cache(mf_path *folder, mf_error *error);

mf_path mf_cache_entry(const char *folder, mf_cache_key key, const char *suffix);
mf_path mf_image_path(const char *folder, mf_cache_key image);

/* Makes the folder if need be, and writes an entry, such as a source for a compiler and its messages. */
bool mf_write_entry(const char *folder, const char *path, const void *bytes, size_t size_bytes,
                    mf_error *error);

bool mf_store_image(const char *folder, const void *bytes, size_t size_bytes, mf_cache_key *image,
                    mf_error *error);
bool mf_link_to_image(const char *folder, mf_cache_key key, mf_cache_key image, mf_error *error);

/* These give false, or NULL, if the entry is missing or damaged. If not, it now counts as just used. The
 * caller frees the image's bytes, which have a NUL after them. */
bool mf_follow_link(const char *folder, mf_cache_key key, mf_cache_key *image);
char *mf_read_image(const char *folder, mf_cache_key image, size_t *size_bytes);

/* Removes the entries that were used longest ago, until the rest fit the limit. It spares other files, and
 * entries so recent that a process may be about to load them. */
void mf_trim_cache(const char *folder);

#endif
