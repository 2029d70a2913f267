/* Runs a model for a task that has `drive`, and so makes each batch from the outputs of the last. */
#ifndef MF_DATA_TASK_DRIVE_H
#define MF_DATA_TASK_DRIVE_H

#include "data/task/task.h"

/* Tokens for a prompt, far past any model's context. Twice as many batches for each record and example end a
 * task that loops. */
enum { MF_MOST_GENERATED = 1 << 16 };

/* How such a task is asked to generate. A zero leaves the choice to it. */
typedef struct {
    int64_t max_tokens, top_k;
    double temperature, top_p;
} mf_decoding_request;

bool mf_task_drives(const mf_task *task);
void mf_ask_for_decoding(const mf_task *task, mf_decoding_request request, int64_t seed);

/* A terminal that is shown the start of an answer's line while it is being made. */
typedef struct {
    FILE *out;
    size_t shown_bytes;
} mf_draft;

/* Pushes a list with the predictions of `count` records, from number `first`. `draft` may be NULL. */
bool mf_drive_records(const mf_task *task, const mf_records *records, int64_t first, int64_t count,
                      mf_runner *runner, mf_draft *draft, mf_error *error);

#endif
