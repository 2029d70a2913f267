/* Runs encoded records through a model, for a task to score or to answer. */
#ifndef MF_DATA_TASK_PREDICTIONS_H
#define MF_DATA_TASK_PREDICTIONS_H

#include "data/task/drive.h"

/* Returns the records' scores, an object with a number "score", which the caller releases. Prints the task's
 * own account of them too, unless `report` is NULL. If the task has `review`, its result goes in `review`
 * unless that is NULL, to be released even after a failure. */
json_t *mf_score_records(const mf_task *task, const mf_records *records, mf_runner *runner,
                         int64_t batch_size, FILE *report, json_t **review, mf_error *error);

/* The same for development records, on which the task first tunes itself if it has `tune`. What it chooses
 * suits these weights alone, so it goes in their metadata and is saved with them. */
json_t *mf_tune_and_score(const mf_task *task, const mf_records *records, mf_runner *runner,
                          int64_t batch_size, mf_tensors *weights, mf_error *error);

/* Puts in the weights' metadata what the task chooses when it has no records to go by. */
bool mf_tune_on_nothing(const mf_task *task, mf_tensors *weights, mf_error *error);

/* Gives the task what it chose for these weights. */
bool mf_recall_tuning(const mf_task *task, const mf_tensors *weights, mf_error *error);

/* Puts a threshold in place of the one that was recalled. False if the task would not obey it. */
bool mf_set_threshold(const mf_task *task, double threshold);

/* Where answers go: a line a record, the rows of a table, or the items of one JSON array. */
typedef struct {
    const char *style; /* "json", "csv" or "official" */
    FILE *out;
    int64_t item_count;  /* of the array so far */
    size_t column_count; /* of the table */
    json_t *shown; /* if a page is wanted: a list of what the task's `show` gives for the first records */
    size_t shown_bytes; /* of that list as text */
    mf_draft draft;     /* of the line that is being made */
} mf_answers;

/* Fails if the task cannot answer in this style. */
bool mf_check_style(const mf_task *task, const char *style, mf_error *error);

/* Prints the table's header, if there is one. */
bool mf_begin_answers(const mf_task *task, mf_answers *answers, mf_error *error);

bool mf_answer_records(const mf_task *task, const mf_records *records, mf_runner *runner, int64_t batch_size,
                       mf_answers *answers, mf_error *error);

/* Closes the array, if there is one. Leave it open after a failure, so that it cannot pass for a whole one.
 */
void mf_end_answers(const mf_task *task, const mf_answers *answers);

#endif
