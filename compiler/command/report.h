/* report.html, which graphs/moonfuse/report.lua draws. */
#ifndef MF_COMMAND_REPORT_H
#define MF_COMMAND_REPORT_H

#include <jansson.h>

#include "front/script.h"

typedef struct {
    const char *folder; /* of the model, whose metrics give the learning curves */
    const char *data;   /* what was scored */
    json_t *scores;     /* this and the next may be NULL */
    json_t *review;     /* what the task's `review` gave */
} mf_report;

bool mf_write_report(mf_script *script, const mf_report *report, const char *path, mf_error *error);

#endif
