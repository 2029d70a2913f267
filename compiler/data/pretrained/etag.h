/* The hub's ETag for a file is its SHA-256 if it is large, and otherwise its name in git. A mirror's may be
 * any text. */
#ifndef MF_DATA_PRETRAINED_ETAG_H
#define MF_DATA_PRETRAINED_ETAG_H

#include "base/pool.h"

/* The name of a file's blob in the cache, in hexadecimal digits alone. `path` is the file's, with its commit.
 */
const char *mf_blob_name(mf_pool *pool, const char *etag, const char *path);

/* Whether an open file can be read, and has the hash that the ETag gives, if it gives one. */
bool mf_matches_etag(int descriptor, const char *etag);

#endif
