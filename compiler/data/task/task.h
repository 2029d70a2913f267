/* The bridge to a script's task, the Lua that turns a corpus into examples and outputs into answers.
 * graphs/moonfuse/meta/task.lua gives the Lua side. */
#ifndef MF_DATA_TASK_TASK_H
#define MF_DATA_TASK_TASK_H

#include "data/text/lines.h"
#include "data/text/vectors.h"
#include "moonfuse/runner.h"
#include "script/script.h"

typedef struct {
    mf_script *script; /* borrowed. Everything in Lua lasts until it is closed */
    int table;         /* this and the next are registry references */
    int settings;      /* an mf.Settings, whose `state` the task's functions are given */
    int ids;           /* a registry reference to the chosen ids, or 0: see ids.h */
    const char *ids_path;
    bool ids_are_left_out;
    bool may_stop; /* in the middle of its records, if the caller asks. Training finishes an epoch's scores */
} mf_task;

/* Some of a corpus. Starts as {0}. */
typedef struct {
    int list; /* a registry reference to the task's own records, or 0 */
    int64_t count;
    uint64_t hash;       /* of the lines that they were read from */
    mf_dataset examples; /* once encoded */
    int64_t *ends;       /* once encoded: the example after each record's last */
} mf_records;

typedef struct {
    json_t *result; /* an mf.Preparation */
    mf_vectors vectors;
} mf_preparation;

bool mf_has_task(const mf_script *script);

/* Any of the last three arguments before `error` may be NULL. */
bool mf_open_task(mf_task *task, mf_script *script, json_t *state, const char *labels_path,
                  const char *negative, mf_error *error);

/* Puts a string among the task's settings, unless it is NULL. */
void mf_give_task_text(const mf_task *task, const char *field, const char *text);

/* Puts a file among the task's settings, unless the path is NULL. */
bool mf_give_task_file(const mf_task *task, const char *field, const char *path, mf_error *error);

/* Empties the records, so that they can be used again. */
void mf_clear_records(const mf_task *task, mf_records *records);

/* Adds the input's records. `after_each` may be NULL; it is given lines->context, and may clear them. */
bool mf_read_records(const mf_task *task, mf_lines *lines, bool labelled, mf_records *records,
                     bool (*after_each)(void *context, mf_error *error), mf_error *error);

/* Reads a labelled file or folder, which must not be empty. */
bool mf_read_labelled(const mf_task *task, const char *path, mf_records *records, mf_error *error);

/* Adds the records that have these numbers, from 0, to another set. NULL stands for the first `count`. */
void mf_pick_records(const mf_task *task, const mf_records *from, const int64_t *numbers, int64_t count,
                     mf_records *to);

/* Has the task's `split_corpus` give the records to train on and to score. Empty `dev` records ask it to hold
 * some out. */
bool mf_split_corpus(const mf_task *task, mf_records *train, mf_records *dev, int64_t seed, mf_error *error);

/* Makes the task's state from the training records. Reads vectors if preparation->vectors has a path. */
bool mf_prepare_task(const mf_task *task, const mf_records *records, mf_preparation *preparation,
                     mf_error *error);

/* Fills in records->examples with the inputs that the program takes. */
bool mf_encode_records(const mf_task *task, mf_records *records, const mf_program *program, bool training,
                       mf_error *error);

#endif
