/* Writes model folders. */
#ifndef MF_MODEL_FOLDER_OUTPUT_H
#define MF_MODEL_FOLDER_OUTPUT_H

#include "model/folder/folder.h"
#include "model/folder/ownership.h"
#include "model/folder/records.h"

/* Keys of the manifest's `run`. */
#define MF_DATA_HASH_KEY "data_hash"
#define MF_START_KEY "start" /* a hash of what each flag gave the starting weights, by the flag's name */

typedef struct {
    bool resume, overwrite;
    bool sets_epochs, sets_patience; /* explicitly, which lets a resumed run change them */
    mf_inputs inputs;                /* which must not be replaced */
} mf_output_request;

/* A run that writes a folder. One that replaces a model works in a subfolder until it has finished. */
typedef struct {
    mf_output_request request;
    const char *folder;
    mf_path place; /* where the run writes */
    bool replaces, resumes;
    /* Set before beginning, it makes a resumed run replace the folder's model, and go on in a copy of it. A
     * pipeline needs that, since its stages may start again. */
    bool resumes_in_copy;
    int lock; /* the folder's descriptor once the run has begun, and otherwise -1 */
} mf_output_folder;

/* Decides where the run writes, and whether it may. It changes nothing, except to complete a
 * replacement that was cut short. */
bool mf_choose_output(mf_output_folder *output, const char *folder, mf_output_request request,
                      mf_error *error);

/* Locks the folder against other runs. Writes the graph, the task's state unless it is NULL, and the
 * manifest, with `run` in it. A resumed run instead checks that these are as they were. */
bool mf_begin_output(mf_output_folder *output, const mf_script *script, const json_t *state, json_t *run,
                     mf_error *error);

/* Makes a line of the metrics the last. Lines count from 1. */
bool mf_write_metrics(const mf_output_folder *output, int64_t line, const json_t *metrics, mf_error *error);

/* Writes one of the files that the pipeline declares. */
bool mf_write_pipeline_file(const mf_output_folder *output, const char *name, const char *text,
                            size_t size_bytes, mf_error *error);

/* Puts the new model in place of the old. */
bool mf_finish_output(const mf_output_folder *output, const mf_script *script, mf_error *error);

void mf_close_output(mf_output_folder *output);

/* contents.c: what is written before training. */

typedef struct {
    const char *name, *text; /* the name is a path inside the folder */
} mf_named_text;
typedef MF_LIST(mf_named_text) mf_named_texts;

/* The script's sources and the task's state, unless that is NULL. What the task calls `private` has a file of
 * its own. */
mf_named_texts mf_fixed_files(const mf_script *script, const json_t *state, mf_pool *pool);

/* The manifest that goes with them, or NULL if a name is not UTF-8. The caller releases it. */
json_t *mf_describe_model(const mf_script *script, mf_named_texts files, json_t *run);

json_t *mf_describe_options(const mf_script *script);

/* holdings.c: which of a folder's files are its model's. */

/* The keys of an object, which the caller releases: paths inside the folder, with the script first and the
 * manifest last. The script is that of the run that asks. */
json_t *mf_list_holdings(const char *folder, const mf_script *script);

/* Fails if one of `names`, the keys of an object, or a file of the folder's model is not Moonfuse's to
 * replace. A name's value may be the text that it will get, and a file that has that text loses nothing. */
bool mf_check_replaceable(const char *folder, json_t *names, const mf_inputs *inputs, const mf_script *script,
                          mf_error *error);

/* Removes a file if it is there, and the folders below `folder` that this leaves empty. */
bool mf_remove_holding(const char *folder, const char *name, mf_error *error);

/* The text of a regular file with no link on its path, or NULL. The caller frees it. */
char *mf_read_plain_file(const char *folder, const char *name);

bool mf_has_stages(const char *folder);

/* replace.c */

/* Whether unfinished/ is one that a run made, to replace the folder's model. */
bool mf_is_staging(const char *folder);
bool mf_begin_staging(const char *folder, mf_error *error);

/* The file whose permissions a new one of that name gets. */
mf_path mf_predecessor(const char *folder, const char *name);

bool mf_commit_replacement(const char *folder, json_t *new_files, const mf_script *script, mf_error *error);
bool mf_complete_replacement(const char *folder, mf_error *error);

/* resume.c */

/* The language's edition in the run that --resume would go on with, or 0 if there is none. */
int mf_edition_to_resume(const char *folder);

/* The place of that run, which may have saved nothing. */
mf_path mf_place_to_resume(const char *folder);

/* Whether there is anything to go on from. */
bool mf_can_resume(const char *place);

bool mf_check_same_run(const mf_output_folder *output, const mf_script *script, json_t *manifest,
                       mf_error *error);

#endif
