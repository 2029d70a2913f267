/* A bar on a terminal. In a log, a line now and then shows that the run is alive. */
#include "moonfuse/progress.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "moonfuse/bench.h"

enum { SHORTEST_BAR = 8, LONGEST_BAR = 24, USUAL_WIDTH = 80, LOG_WIDTH = 120, GAP = 2 };

/* Often enough that a bar seems to move, and seldom enough that a log stays short. */
static const double bar_interval_seconds = 0.1, log_interval_seconds = 30;

mf_display mf_start_display(FILE *out)
{
    return (mf_display){out, out && isatty(fileno(out)), mf_now()};
}

/* The parts of the line, from left to right. */
enum { EPOCH, BAR, STEPS, LOSS, TIME, PART_COUNT };

typedef struct {
    char text[PART_COUNT][64];
} parts;

static void describe_time(char *text, size_t size_bytes, const mf_progress *progress)
{
    const int64_t seconds = (int64_t)ceil(progress->seconds_left), minutes = seconds / 60;
    const char *bound = progress->may_end_early ? "<" : "";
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

/* Leaves out the parts that matter least, and gives the bar the room that remains. */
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
    parts shown = {0};
    const size_t part_bytes = sizeof *shown.text;
    if (progress->epochs) {
        snprintf(shown.text[EPOCH], part_bytes, "epoch %" PRId64 "/%" PRId64, progress->epoch,
                 progress->epochs);
        snprintf(shown.text[LOSS], part_bytes, "loss %.4f", progress->loss);
    }
    const int digits = snprintf(NULL, 0, "%" PRId64, progress->steps); /* so that the line keeps its width */
    snprintf(shown.text[STEPS], part_bytes, "%*" PRId64 "/%" PRId64, digits, progress->step, progress->steps);
    describe_time(shown.text[TIME], part_bytes, progress);

    mf_progress_line line = {""};
    const int most = width < (int)sizeof line.text ? width : (int)sizeof line.text - 1;
    fit(&shown, most, (double)progress->step / (double)progress->steps);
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

void mf_erase_bar(const mf_display *display)
{
    if (display->is_terminal)
        fputs("\r\033[K", display->out);
}

/* An epoch's last step is left out, since the epoch's own line follows. */
void mf_show_step(mf_display *display, const mf_progress *progress)
{
    FILE *out = display->out;
    const double interval = display->is_terminal ? bar_interval_seconds : log_interval_seconds;
    if (!out || progress->step == progress->steps || mf_now() - display->last_shown < interval)
        return;
    display->last_shown = mf_now();
    if (display->is_terminal)
        fprintf(out, "\r\033[K%s", mf_describe_progress(progress, usable_width(out)).text);
    else
        fprintf(out, "%s\n", mf_describe_progress(progress, LOG_WIDTH).text);
    fflush(out);
}

void mf_show_epoch(const mf_display *display, const mf_epoch *epoch, int64_t epochs)
{
    FILE *out = display->out;
    if (!out)
        return;
    const bool is_scored = !isnan(epoch->score);
    mf_erase_bar(display);
    fprintf(out, "epoch %" PRId64 "/%" PRId64 "  loss %.4f", epoch->number, epochs, epoch->loss);
    if (is_scored)
        fprintf(out, "  score %.4g", epoch->score);
    if (!isnan(epoch->dev_loss))
        fprintf(out, "  dev loss %.4f", epoch->dev_loss);
    for (int at = 0; at < epoch->metric_count; at++)
        if (isnan(epoch->metric_values[at]))
            fprintf(out, "  %s none", epoch->metric_names[at]);
        else
            fprintf(out, "  %s %.4g", epoch->metric_names[at], epoch->metric_values[at]);
    if (!isnan(epoch->replayed))
        fprintf(out, "  replayed %.0f%%", floor(100 * epoch->replayed));
    fprintf(out, "  %.1f s%s\n", epoch->seconds, is_scored && epoch->is_best ? "  best" : "");
    fflush(out);
}
