/* One model's part of the cache that huggingface_hub keeps. It has blobs/ETAG, a link snapshots/COMMIT/FILE
 * to each, refs/main with the commit in use, and .no_exist/COMMIT/FILE for the files that it is known to
 * lack. */
#ifndef MF_DATA_PRETRAINED_HUB_CACHE_H
#define MF_DATA_PRETRAINED_HUB_CACHE_H

#include "data/pretrained/download.h"

typedef struct {
    mf_pool *pool;
    const char *folder, *locks;
} mf_hub_cache;

mf_hub_cache mf_hub_cache_of(mf_pool *pool, const mf_hub_settings *settings, const char *model);

/* The commit in use, or NULL. */
const char *mf_cached_commit(const mf_hub_cache *cache);

/* Where a file is, or would be. */
const char *mf_snapshot_path(const mf_hub_cache *cache, const char *commit, const char *name);

bool mf_is_known_to_lack(const mf_hub_cache *cache, const char *commit, const char *name);
void mf_record_lack(const mf_hub_cache *cache, const char *commit, const char *name);

/* Puts a file in a snapshot, and downloads it unless its blob is there. */
bool mf_add_to_cache(const mf_hub_cache *cache, const char *commit, const char *name,
                     const mf_remote_file *file, mf_error *error);

#endif
