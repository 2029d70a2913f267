/* What the training loop shows of itself, on the stream `progress` of its mf_training. */
#ifndef MOONFUSE_PROGRESS_H
#define MOONFUSE_PROGRESS_H

#include "moonfuse/train.h"

typedef struct {
    int64_t count;
    double seconds; /* of all of them */
} mf_tally;

typedef struct {
    const mf_training *training;
    bool has_terminal;
    double last_shown, last_noted;
    mf_tally steps, epoch_ends; /* since it began. An epoch's end is its scoring and saving */
} mf_progress;

mf_progress mf_begin_progress(const mf_training *training);

/* Each says that the time since the last of them went on that. The first may draw the bar. */
void mf_note_step(mf_progress *progress);
void mf_note_end_of_epoch(mf_progress *progress);

void mf_show_epoch(const mf_progress *progress, const mf_epoch *epoch);
void mf_erase_bar(const mf_progress *progress);

typedef struct {
    char text[160];
} mf_progress_line;

/* The bar and its figures, for a position within an epoch, in at most `width` columns. */
mf_progress_line mf_describe_progress(const mf_progress *progress, int width);

#endif
