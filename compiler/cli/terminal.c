#include "cli/terminal.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/signals.h"
#include "cli/watchdog.h"
#include "moonfuse/progress.h"

enum { DOWNLOAD_BAR_WIDTH = 24, NO_DOWNLOAD = -1 };

static mf_display training, answering;
static int download_marks = NO_DOWNLOAD; /* of its bar so far */
static bool is_following;

bool mf_is_following(void)
{
    return is_following;
}

static void print_note(void *unused, const char *text)
{
    (void)unused;
    mf_erase_bar(&answering);
    if (!is_following)
        fprintf(stderr, "%s\n", text);
}

/* A bar on a terminal, and otherwise one line. */
static void show_download(const moonfuse_progress *progress)
{
    const int marks = (int)((double)progress->done / (double)progress->total * DOWNLOAD_BAR_WIDTH);
    const bool redraws = marks != download_marks && isatty(STDERR_FILENO);
    if (redraws || download_marks == NO_DOWNLOAD)
        fprintf(stderr, "%sdownloading %s, %" PRId64 " MB%s", redraws ? "\r" : "", progress->file,
                progress->total / 1000000, redraws ? "  " : "\n");
    for (int at = 0; redraws && at < DOWNLOAD_BAR_WIDTH; at++)
        fputc(at < marks ? '#' : '.', stderr);
    download_marks = marks;
}

static void end_download(void)
{
    if (download_marks != NO_DOWNLOAD && isatty(STDERR_FILENO))
        fputc('\n', stderr);
    download_marks = NO_DOWNLOAD;
}

/* Answers that go to the terminal show progress themselves, and a bar would be in their way. */
static void show_files(const moonfuse_progress *now)
{
    if (!answering.out && !isatty(STDOUT_FILENO))
        answering = mf_start_display(stderr);
    mf_show_step(&answering,
                 &(mf_progress){.step = now->done, .steps = now->total, .seconds_left = now->seconds_left});
}

static void show_progress(void *unused, const moonfuse_progress *now)
{
    (void)unused;
    if (is_following)
        return;
    switch (now->event) {
    case MOONFUSE_TRAINING_BEGINS: /* until now there was nothing to save, so a signal ended the process */
        training = mf_start_display(stderr);
        mf_catch_stop_signals();
        break;
    case MOONFUSE_STEP_DONE:
        mf_show_step(&training, &(mf_progress){now->epoch, now->epochs, now->done, now->total, now->loss,
                                               now->seconds_left, now->may_end_early});
        break;
    case MOONFUSE_EPOCH_DONE:
        mf_show_epoch(&training,
                      &(mf_epoch){now->epoch, now->loss, now->score, now->seconds, now->is_best,
                                  now->replayed, now->dev_loss, now->metric_count, now->metric_names,
                                  now->metric_values},
                      now->epochs);
        break;
    case MOONFUSE_TRAINING_ENDS:
        mf_erase_bar(&training);
        mf_release_stop_signals();
        break;
    case MOONFUSE_FOLLOWING: /* if it obeyed a signal, the first rank might wait for it, and never save */
        is_following = true;
        mf_ignore_stop_signals();
        break;
    case MOONFUSE_DOWNLOADING:
        show_download(now);
        break;
    case MOONFUSE_DOWNLOAD_ENDS:
        end_download();
        break;
    case MOONFUSE_FILES_ANSWERED:
        show_files(now);
        break;
    case MOONFUSE_FOLDER_ENDS:
        mf_erase_bar(&answering);
        break;
    }
}

static bool should_stop(void *unused)
{
    (void)unused;
    return mf_has_stop_signal();
}

const moonfuse_callbacks mf_terminal = {NULL, print_note, show_progress, should_stop, mf_post_deadline};
