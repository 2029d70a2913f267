/* The environment's settings for the hub, which mean what they do to huggingface_hub. */
#ifndef MF_DATA_PRETRAINED_HUB_SETTINGS_H
#define MF_DATA_PRETRAINED_HUB_SETTINGS_H

#include "base/pool.h"

typedef struct {
    const char *endpoint;         /* with no slash at its end */
    const char *cache;            /* the folder of all models */
    const char *token;            /* or NULL */
    const char *token_source;     /* the variable or file that gave it */
    const char *offline_variable; /* the one that forbids requests, or NULL */
    long etag_timeout_seconds, download_timeout_seconds;
    bool shows_progress, makes_links;
} mf_hub_settings;

mf_hub_settings mf_read_hub_settings(mf_pool *pool);

#endif
