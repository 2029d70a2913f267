/* The pages of a model's scores and of its answers, which graphs/moonfuse/pages draws. */
#ifndef MF_MODEL_FOLDER_REPORT_H
#define MF_MODEL_FOLDER_REPORT_H

#include <jansson.h>

#include "script/script.h"

typedef struct {
    const char *folder; /* of the model, whose metrics give the learning curves */
    const char *data;   /* what was scored */
    json_t *scores;     /* this and the next may be NULL */
    json_t *review;     /* what the task's `review` gave */
} mf_report;

/* None of the script's code runs. */
bool mf_write_report(const mf_script *script, const mf_report *report, const char *path, mf_error *error);

typedef struct {
    const char *data; /* what was answered */
    json_t *shown;    /* what the task's `show` gave for the first records */
    int64_t answered_count, bad_count;
} mf_answer_page;

bool mf_write_answer_page(const mf_script *script, const mf_answer_page *page, const char *path,
                          mf_error *error);

/* Whether a file is either page. */
bool mf_is_report(const char *path);

#endif
