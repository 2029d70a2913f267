#include "data/pretrained/download.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/listener.h"
#include "data/pretrained/etag.h"
#include "data/pretrained/http.h"

/* Round figures: a file that takes long enough to be worth a report, and more than a failing server sends. */
enum { WORTH_REPORTING_BYTES = 4 << 20, HEADWAY_BYTES = 1 << 16 };

static const int64_t most_unannounced_bytes = (int64_t)4
                                              << 30; /* so that an endless reply cannot fill a disk */

typedef struct {
    const mf_remote_file *file;
    int descriptor;
    int64_t done_bytes;
    bool has_begun;    /* the current reply's body */
    bool is_misplaced; /* that body is not the part that was asked for, or runs past the file's end */
    int write_errno;

} transfer;

static void report(const transfer *job, moonfuse_event event)
{
    const mf_remote_file *file = job->file;
    if (file->settings->shows_progress && file->size_bytes >= WORTH_REPORTING_BYTES)
        mf_send_progress(&(moonfuse_progress){event, job->done_bytes, file->size_bytes, .file = file->title});
}

static void start_over(transfer *job)
{
    job->done_bytes = 0;
    if (ftruncate(job->descriptor, 0) != 0)
        job->write_errno = errno;
}

static int64_t most_bytes(const transfer *job, const mf_reply *reply)
{
    if (job->file->size_bytes)
        return job->file->size_bytes;
    return reply->size_bytes ? INT64_MAX : most_unannounced_bytes;
}

static bool receive(void *context, const mf_reply *reply, const char *bytes, size_t size_bytes)
{
    transfer *job = context;
    if (!job->has_begun && reply->status == 200) /* a server may ignore the range */
        start_over(job);
    job->is_misplaced = (!job->has_begun && reply->range_start != job->done_bytes) ||
                        (int64_t)size_bytes > most_bytes(job, reply) - job->done_bytes;
    job->has_begun = true;
    while (size_bytes > 0 && !job->is_misplaced && !job->write_errno) {
        const ssize_t written = pwrite(job->descriptor, bytes, size_bytes, job->done_bytes);
        if (written < 0) {
            job->write_errno = errno;
            break;
        }
        job->done_bytes += written;
        bytes += written;
        size_bytes -= (size_t)written;
        report(job, MOONFUSE_DOWNLOADING);
    }
    return size_bytes == 0;
}

/* Asks once for all that is lacking. A reply that ends early is broken, even if the server thinks it whole.
 */
static mf_http_outcome ask_for_rest(transfer *job, mf_reply *reply, mf_error *error)
{
    const mf_remote_file *file = job->file;
    const mf_http_request request = {file->settings, file->url, job->done_bytes, receive, job};
    job->has_begun = job->is_misplaced = false;
    const mf_http_outcome outcome = mf_send_request(&request, reply, error);
    if (job->has_begun)
        report(job, MOONFUSE_DOWNLOAD_ENDS);
    if (job->write_errno) {
        mf_fail(error, "cannot write in %s: %s", file->settings->cache, strerror(job->write_errno));
        return MF_HTTP_HOPELESS;
    }
    if (job->is_misplaced || reply->status == 416) {
        start_over(job);
        mf_fail(error, "the reply does not fit the file's size");
        return request.first_byte > 0 ? MF_HTTP_BROKEN : MF_HTTP_HOPELESS;
    }
    if (outcome == MF_HTTP_ANSWERED && reply->status / 100 == 2 && job->done_bytes < file->size_bytes) {
        mf_fail(error, "only %" PRId64 " of its %" PRId64 " bytes came", job->done_bytes, file->size_bytes);
        return MF_HTTP_BROKEN;
    }
    return outcome;
}

/* A try that makes headway starts the count of failures again, so that a large file outlasts a poor
 * connection. */
static bool fill(transfer *job, mf_error *error)
{
    const int64_t size_bytes = job->file->size_bytes;
    mf_backoff backoff = {0};
    for (int64_t furthest = job->done_bytes; size_bytes == 0 || job->done_bytes < size_bytes;) {
        mf_reply reply;
        const mf_http_outcome outcome = ask_for_rest(job, &reply, error);
        if (outcome == MF_HTTP_ANSWERED && (reply.status == 200 || reply.status == 206))
            return true;
        if (job->done_bytes - furthest >= HEADWAY_BYTES) {
            furthest = job->done_bytes;
            backoff = (mf_backoff){0};
        }
        if (!mf_wait_to_retry(&backoff, outcome, &reply, job->file->title, error))
            return false;
    }
    return true;
}

bool mf_is_copy_of(const mf_remote_file *file, int descriptor)
{
    return (file->size_bytes == 0 || lseek(descriptor, 0, SEEK_END) == file->size_bytes) &&
           mf_matches_etag(descriptor, file->etag);
}

bool mf_download(const mf_remote_file *file, int descriptor, mf_error *error)
{
    enum { TRIES = 2 }; /* the fault may have been in what an earlier run left */
    transfer job = {.file = file, .descriptor = descriptor, .done_bytes = lseek(descriptor, 0, SEEK_END)};
    for (int count = 0; count < TRIES; count++) {
        if (!fill(&job, error))
            return false;
        if (mf_is_copy_of(file, descriptor))
            return true;
        start_over(&job);
    }
    return mf_fail(error, "what came is damaged: it does not have the hash %s, which the hub gave for it",
                   file->etag);
}
