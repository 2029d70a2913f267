/* A bar on a terminal. In a log, a line now and then shows that the run is alive. */
#include "progress.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "moonfuse/bench.h"

enum { SHORTEST_BAR = 8, LONGEST_BAR = 24, USUAL_WIDTH = 80, LOG_WIDTH = 120, GAP = 2 };

mf_progress mf_begin_progress(const mf_training *training)
{
    const double now = mf_now();
    return (mf_progress){training, training->progress && isatty(fileno(training->progress)),
                         .last_shown = now, .last_noted = now};
}

static double mean_seconds(mf_tally tally)
{
    return tally.count ? tally.seconds / (double)tally.count : 0;
}

/* Of the whole run, if it does not stop early. */
static double seconds_left(const mf_progress *progress)
{
    const mf_training *training = progress->training;
    const int64_t epoch_steps = mf_steps_per_epoch(training), step = training->position.step;
    const int64_t epochs_left = training->epochs - step / epoch_steps;
    return (double)(training->epochs * epoch_steps - step) * mean_seconds(progress->steps) +
           (double)epochs_left * mean_seconds(progress->epoch_ends);
}

/* The parts of the line, from left to right. */
enum { EPOCH, BAR, STEPS, LOSS, TIME, PART_COUNT };

typedef struct {
    char text[PART_COUNT][64];
} parts;

static void describe_time(char *text, size_t size_bytes, const mf_progress *progress)
{
    const int64_t seconds = (int64_t)ceil(seconds_left(progress)), minutes = seconds / 60;
    const char *bound = progress->training->patience > 0 ? "<" : "";
    if (minutes >= 60)
        snprintf(text, size_bytes, "%s%" PRId64 "h%02dm left", bound, minutes / 60, (int)(minutes % 60));
    else if (minutes > 0)
        snprintf(text, size_bytes, "%s%dm%02ds left", bound, (int)minutes, (int)(seconds % 60));
    else
        snprintf(text, size_bytes, "%s%ds left", bound, (int)seconds);
}

static void draw_bar(char *text, int length, double share_done)
{
    for (int at = 0; at < length; at++)
        text[at] = at < (int)(share_done * length) ? '#' : '.';
    text[length] = '\0';
}

static int width_of(const parts *shown)
{
    int width = -GAP;
    for (int at = 0; at < PART_COUNT; at++)
        width += *shown->text[at] ? GAP + (int)strlen(shown->text[at]) : 0;
    return width;
}

/* Leaves out the parts that matter least, and gives the bar what room is over. */
static void fit(parts *shown, int width, double share_done)
{
    static const int least_first[] = {STEPS, LOSS, BAR, EPOCH};
    draw_bar(shown->text[BAR], SHORTEST_BAR, share_done);
    for (size_t at = 0; at < sizeof least_first / sizeof *least_first && width_of(shown) > width; at++)
        *shown->text[least_first[at]] = '\0';
    const int room = SHORTEST_BAR + width - width_of(shown);
    if (*shown->text[BAR])
        draw_bar(shown->text[BAR], room < LONGEST_BAR ? room : LONGEST_BAR, share_done);
}

mf_progress_line mf_describe_progress(const mf_progress *progress, int width)
{
    const mf_training *training = progress->training;
    const int64_t epoch_steps = mf_steps_per_epoch(training), done = training->position.step % epoch_steps;
    const double loss = training->position.loss_sum / (double)(done * training->batch_size);
    parts shown = {0};
    const size_t part_bytes = sizeof *shown.text;
    snprintf(shown.text[EPOCH], part_bytes, "epoch %" PRId64 "/%" PRId64,
             training->position.step / epoch_steps + 1, training->epochs);
    const int digits = snprintf(NULL, 0, "%" PRId64, epoch_steps); /* so that the line keeps still */
    snprintf(shown.text[STEPS], part_bytes, "%*" PRId64 "/%" PRId64, digits, done, epoch_steps);
    snprintf(shown.text[LOSS], part_bytes, "loss %.4f", loss);
    describe_time(shown.text[TIME], part_bytes, progress);

    mf_progress_line line = {""};
    const int most = width < (int)sizeof line.text ? width : (int)sizeof line.text - 1;
    fit(&shown, most, (double)done / (double)epoch_steps);
    for (int at = 0, used = 0; at < PART_COUNT && used < most; at++)
        if (*shown.text[at])
            used += snprintf(line.text + used, (size_t)(most - used) + 1, "%*s%s", used ? GAP : 0, "",
                             shown.text[at]);
    return line;
}

/* It is asked each time, since a window may be resized. Writing in the last column would wrap the line. */
static int usable_width(FILE *terminal)
{
    struct winsize size = {0};
    return (ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_WIDTH) - 1;
}

void mf_erase_bar(const mf_progress *progress)
{
    if (progress->has_terminal)
        fputs("\r\033[K", progress->training->progress);
}

static void add_to(mf_tally *tally, mf_progress *progress)
{
    const double now = mf_now();
    tally->count++;
    tally->seconds += now - progress->last_noted;
    progress->last_noted = now;
}

void mf_note_step(mf_progress *progress)
{
    const mf_training *training = progress->training;
    FILE *out = training->progress;
    if (!out)
        return;
    add_to(&progress->steps, progress);
    const double interval_s = progress->has_terminal ? 0.1 : 30;
    if (progress->last_noted - progress->last_shown < interval_s ||
        training->position.step % mf_steps_per_epoch(training) == 0)
        return;
    progress->last_shown = progress->last_noted;
    if (progress->has_terminal)
        fprintf(out, "\r\033[K%s", mf_describe_progress(progress, usable_width(out)).text);
    else
        fprintf(out, "%s\n", mf_describe_progress(progress, LOG_WIDTH).text);
    fflush(out);
}

void mf_note_end_of_epoch(mf_progress *progress)
{
    add_to(&progress->epoch_ends, progress);
}

void mf_show_epoch(const mf_progress *progress, const mf_epoch *epoch)
{
    const mf_training *training = progress->training;
    FILE *out = training->progress;
    if (!out)
        return;
    mf_erase_bar(progress);
    fprintf(out, "epoch %" PRId64 "/%" PRId64 "  loss %.4f", epoch->number, training->epochs, epoch->loss);
    if (training->score)
        fprintf(out, "  score %.4g", epoch->score);
    if (!isnan(epoch->dev_loss))
        fprintf(out, "  dev loss %.4f", epoch->dev_loss);
    if (!isnan(epoch->replayed))
        fprintf(out, "  replayed %.0f%%", floor(100 * epoch->replayed));
    fprintf(out, "  %.1f s%s\n", epoch->seconds, training->score && epoch->is_best ? "  best" : "");
    fflush(out);
}
