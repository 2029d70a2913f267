/* Finds the files of a pretrained model: in a folder, or by its name on Hugging Face. That hub's cache is
 * shared with its own clients, and their HF_* variables are heeded. */
#ifndef MF_DATA_PRETRAINED_HUB_H
#define MF_DATA_PRETRAINED_HUB_H

#include "data/pretrained/reply.h"
#include "moonfuse/files.h"

/* What is learnt while one model's files are found. All but the name starts as 0. */
typedef struct {
    const char *name;
    char commit[MF_NAME_BYTES]; /* which all of its files come from */
    bool has_answered;          /* whether the hub has answered any request */
    bool is_offline;            /* whether the user has forbidden requests */
    mf_error why_unasked;       /* if it has a message, the cache alone is used */
} mf_model_source;

typedef struct {
    mf_path path;    /* empty if the model lacks it */
    bool is_unknown; /* it is not cached and the hub cannot be asked, so the model may have it after all */
} mf_model_file;

/* Whether it has the form NAME or OWNER/NAME. */
bool mf_is_hub_name(const char *model);

/* Downloads the file if need be. Its name must be a plain one, with no folder. */
bool mf_find_model_file(mf_model_source *source, const char *name, mf_model_file *found, mf_error *error);

/* Says that a file is unknown, and why. Returns false. */
bool mf_fail_as_unknown(const mf_model_source *source, const char *name, mf_error *error);

#endif
