/* Downloads one file, going on from where an earlier try stopped. */
#ifndef MF_DATA_PRETRAINED_DOWNLOAD_H
#define MF_DATA_PRETRAINED_DOWNLOAD_H

#include <stdint.h>

#include "data/pretrained/hub_settings.h"

typedef struct {
    const mf_hub_settings *settings;
    const char *url, *title;
    const char *etag;
    int64_t size_bytes; /* or 0 if the hub did not say */
} mf_remote_file;

/* Whether an open file has its size and hash. */
bool mf_is_copy_of(const mf_remote_file *file, int descriptor);

/* Completes an open file, which is empty or holds the start. After a failure it holds no bytes that are known
 * to be wrong. */
bool mf_download(const mf_remote_file *file, int descriptor, mf_error *error);

#endif
