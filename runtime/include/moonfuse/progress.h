/* How far a training run has come, and a display of it: a bar on a terminal, or a line now and then in a log.
 */
#ifndef MOONFUSE_PROGRESS_H
#define MOONFUSE_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* After a step. */
typedef struct {
    int64_t epoch, epochs; /* the first is 1. Work with no epochs has no loss either */
    int64_t step, steps;   /* those of this epoch that are done, and all of them */
    double loss;           /* the mean over the epoch so far */
    double seconds_left;   /* in the whole run */
    bool may_end_early;    /* so that the time left is an upper bound */
} mf_progress;

/* After an epoch. */
typedef struct {
    int64_t number;  /* from 1 */
    double loss;     /* the mean over its examples */
    double score;    /* NaN if nothing scores */
    double seconds;  /* scoring included */
    bool is_best;    /* no earlier score is higher. If nothing scores, the latest is the best */
    double replayed; /* the share of its steps that a GPU replayed from CUDA graphs; NaN on the CPU */
    double dev_loss; /* NaN if nothing measures it */

    /* Further figures to show. The training loop itself gives none. */
    int metric_count;
    const char *const *metric_names;
    const double *metric_values;
} mf_epoch;

typedef struct {
    FILE *out; /* NULL shows nothing */
    bool is_terminal;
    double last_shown;
} mf_display;

mf_display mf_start_display(FILE *out);
void mf_show_step(mf_display *display, const mf_progress *progress); /* unless one was shown just now */
void mf_show_epoch(const mf_display *display, const mf_epoch *epoch, int64_t epochs);
void mf_erase_bar(const mf_display *display);

typedef struct {
    char text[160];
} mf_progress_line;

/* The bar and its figures, in at most `width` columns. */
mf_progress_line mf_describe_progress(const mf_progress *progress, int width);

#endif
