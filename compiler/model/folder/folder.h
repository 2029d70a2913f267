/* Reads model folders, and never writes to one. docs/model-folders.md gives the format. */
#ifndef MF_MODEL_FOLDER_FOLDER_H
#define MF_MODEL_FOLDER_FOLDER_H

#include <jansson.h>

#include "moonfuse/files.h"
#include "script/script.h"

enum { MF_FOLDER_FORMAT = 2 };

#define MF_MANIFEST_FILE "model.json"
#define MF_GRAPH_FOLDER "graph"
#define MF_TASK_FILE "task.json"
#define MF_PRIVATE_FILE "private.json"
#define MF_WEIGHTS_FILE "weights.safetensors"
#define MF_CHECKPOINT_FILE "checkpoint.safetensors"
#define MF_METRICS_FILE "metrics.jsonl"
#define MF_REPORT_FILE "report.html"
#define MF_FAILURE_FILE "failed-batch.safetensors"
#define MF_STAGES_FOLDER "stages"

/* Where a model trains while the folder holds another, and the file there that commits it: see
 * replace.c. */
#define MF_UNFINISHED_FOLDER "unfinished"
#define MF_PLAN_FILE ".replacement.json"

/* What a folder says of its graph. */
typedef struct {
    const char *script; /* its path */
    mf_definitions options;
    int64_t batch;
    int format;
    int edition; /* of the language */
} mf_manifest;

/* Its strings live in the pool. */
bool mf_read_manifest(mf_manifest *manifest, const char *folder, mf_pool *pool, mf_error *error);

/* The format that the folder's own manifest gives, or 0 if it is no model folder. */
int64_t mf_peek_format(const char *folder);

/* Whether the folder has a file, a folder or a link of that name. */
bool mf_holds(const char *folder, const char *name);

/* The subfolder that holds the rest of a new model whose move into the folder was cut short, or NULL. */
const char *mf_pending_subfolder(const char *folder);

/* Where the model's entry is, or would be. */
mf_path mf_entry_path(const char *folder, const char *name);

/* The same for one that is to be read, which must be a regular file inside the folder. */
bool mf_find_entry(mf_path *path, const char *folder, const char *name, mf_error *error);

/* The caller releases the results of these three. The second gives NULL if the file cannot be read, and looks
 * in the folder itself even during a move. The third adds the state's private part, if the folder still has
 * it. */
json_t *mf_read_json(const char *folder, const char *name, mf_error *error);
json_t *mf_peek_json(const char *folder, const char *name);
json_t *mf_read_task_state(const char *folder, mf_error *error);

#endif
