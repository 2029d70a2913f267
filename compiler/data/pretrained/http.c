#include "data/pretrained/http.h"
#include "moonfuse/notes.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* Round figures. The first three are far past what a working server needs, and the retries, whose waits
 * double, outlast a hiccup of about fifteen seconds. */
enum { MOST_REDIRECTS = 10, SLOWEST_BYTES_PER_SECOND = 256, LONGEST_PAGE_BYTES = 1 << 20 };
enum { MOST_RETRIES = 5, MOST_SILENCES = 3, FIRST_WAIT_MILLISECONDS = 500 };
enum { LONGEST_WAIT_SECONDS = 300 }; /* the hub counts requests in windows of five minutes */

/* One request, with no redirect followed. */
typedef struct {
    const mf_http_request *request;
    const char *url, *next_url;
    bool is_trusted;
    mf_reply reply;
    size_t page_bytes; /* of the body of an error or a redirect, which nothing reads */
} hop;

static const char *part_of(mf_pool *pool, CURLU *url, CURLUPart part)
{
    char *text = NULL;
    curl_url_get(url, part, &text, CURLU_DEFAULT_PORT);
    const char *kept = mf_format(pool, "%s", text ? text : "");
    curl_free(text);
    return kept;
}

/* SCHEME://HOST:PORT, or NULL unless it is an HTTP address. Messages show this, since a URL may hold a
 * secret. */
static const char *origin_of(mf_pool *pool, const char *text)
{
    CURLU *url = curl_url();
    const char *origin = NULL;
    if (url && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK) {
        const char *scheme = part_of(pool, url, CURLUPART_SCHEME);
        if (strcmp(scheme, "https") == 0 || strcmp(scheme, "http") == 0)
            origin = mf_format(pool, "%s://%s:%s", scheme, part_of(pool, url, CURLUPART_HOST),
                               part_of(pool, url, CURLUPART_PORT));
    }
    curl_url_cleanup(url);
    return origin;
}

static size_t take_header(char *line, size_t size, size_t count, void *reply)
{
    mf_take_header(reply, line, size * count);
    return size * count;
}

static bool has_content(const mf_reply *reply)
{
    return reply->status == 200 || reply->status == 206;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
    hop *step = context;
    const mf_http_request *request = step->request;
    if (has_content(&step->reply))
        return request->receive(request->context, &step->reply, bytes, size * count) ? size * count : 0;
    step->page_bytes += size * count;
    return step->page_bytes <= LONGEST_PAGE_BYTES ? size * count : 0;
}

static void set_options(CURL *transfer, hop *step, mf_pool *pool)
{
    const mf_http_request *request = step->request;
    const mf_hub_settings *settings = request->settings;
    const long seconds =
        request->receive ? settings->download_timeout_seconds : settings->etag_timeout_seconds;
    curl_easy_setopt(transfer, CURLOPT_URL, step->url);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L); /* or libcurl would set handlers of its own */
    curl_easy_setopt(transfer, CURLOPT_USERAGENT, "moonfuse/" MF_VERSION);
    curl_easy_setopt(transfer, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(transfer, CURLOPT_NOBODY, (long)!request->receive);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT, request->receive ? 0L : seconds);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT, seconds);
    curl_easy_setopt(transfer, CURLOPT_LOW_SPEED_TIME, seconds);
    curl_easy_setopt(transfer, CURLOPT_LOW_SPEED_LIMIT, (long)SLOWEST_BYTES_PER_SECOND);
    curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(transfer, CURLOPT_HEADERDATA, &step->reply);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, step);
    if (request->first_byte > 0)
        curl_easy_setopt(transfer, CURLOPT_RANGE, mf_format(pool, "%" PRId64 "-", request->first_byte));
    if (step->is_trusted && settings->token) {
        curl_easy_setopt(transfer, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(transfer, CURLOPT_XOAUTH2_BEARER, settings->token);
    }
}

static mf_http_outcome outcome_of(CURLcode result)
{
    switch (result) {
    case CURLE_OK:
        return MF_HTTP_ANSWERED;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
        return MF_HTTP_UNREACHABLE;
    case CURLE_OPERATION_TIMEDOUT:
        return MF_HTTP_SILENT;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_URL_MALFORMAT:
    case CURLE_OUT_OF_MEMORY:
        return MF_HTTP_HOPELESS;
    default:
        return MF_HTTP_BROKEN;
    }
}

static mf_http_outcome send_once(hop *step, mf_pool *pool, mf_error *error)
{
    CURL *transfer = curl_easy_init();
    if (!transfer) {
        mf_fail(error, "libcurl would not start");
        return MF_HTTP_HOPELESS;
    }
    char problem[CURL_ERROR_SIZE] = "", *next_url = NULL;
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, problem);
    set_options(transfer, step, pool);
    const CURLcode result = curl_easy_perform(transfer);
    curl_easy_getinfo(transfer, CURLINFO_REDIRECT_URL, &next_url);
    step->next_url = next_url ? mf_format(pool, "%s", next_url) : NULL;
    curl_easy_cleanup(transfer);
    if (result != CURLE_OK && step->page_bytes <= LONGEST_PAGE_BYTES) {
        mf_fail(error, "%s", problem[0] ? problem : curl_easy_strerror(result));
        return outcome_of(result);
    }
    if (!has_content(&step->reply))
        mf_fail(error, "HTTP %ld%s%s", step->reply.status, step->reply.error_message[0] ? ", " : "",
                step->reply.error_message);
    return MF_HTTP_ANSWERED;
}

/* The hub describes a large file as it redirects, and the ETag of the file server that follows is another. */
static void gather(mf_reply *whole, mf_reply latest)
{
    if (whole->commit[0])
        memcpy(latest.commit, whole->commit, sizeof latest.commit);
    if (whole->linked_etag[0])
        memcpy(latest.linked_etag, whole->linked_etag, sizeof latest.linked_etag);
    if (whole->linked_size_bytes)
        latest.linked_size_bytes = whole->linked_size_bytes;
    if (latest.linked_etag[0])
        memcpy(latest.etag, latest.linked_etag, sizeof latest.etag);
    if (latest.linked_size_bytes)
        latest.size_bytes = latest.linked_size_bytes;
    *whole = latest;
}

/* A file server's signed address may be good for a download alone, so it is not asked what is known. */
static bool is_described(const mf_reply *reply)
{
    return reply->commit[0] && reply->linked_etag[0] && reply->linked_size_bytes;
}

static mf_http_outcome follow(const mf_http_request *request, mf_reply *reply, mf_pool *pool, mf_error *error)
{
    const char *url = request->url, *home = origin_of(pool, url);
    for (int count = 0; count <= MOST_REDIRECTS; count++) {
        const char *origin = origin_of(pool, url);
        if (!origin || !home) {
            mf_fail(error, "%s is not an address that starts with https:// or http://",
                    home ? "a redirect's target" : "HF_ENDPOINT");
            return MF_HTTP_HOPELESS;
        }
        hop step = {.request = request, .url = url, .is_trusted = strcasecmp(origin, home) == 0};
        const mf_http_outcome outcome = send_once(&step, pool, error);
        gather(reply, step.reply);
        if (outcome != MF_HTTP_ANSWERED || !step.next_url) {
            if (outcome != MF_HTTP_ANSWERED || !has_content(reply))
                mf_fail_in(error, "%s", origin);
            return outcome;
        }
        if (!request->receive && is_described(reply)) {
            reply->status = 200;
            return MF_HTTP_ANSWERED;
        }
        url = step.next_url;
    }
    mf_fail(error, "%s: over %d redirects", home, MOST_REDIRECTS);
    return MF_HTTP_HOPELESS;
}

mf_http_outcome mf_send_request(const mf_http_request *request, mf_reply *reply, mf_error *error)
{
    mf_pool pool = {0};
    *reply = (mf_reply){0};
    const mf_http_outcome outcome = follow(request, reply, &pool, error);
    mf_free_pool(&pool);
    return outcome;
}

static bool may_pass(mf_http_outcome outcome, long status)
{
    if (outcome != MF_HTTP_ANSWERED)
        return outcome != MF_HTTP_HOPELESS;
    return status == 408 || status == 429 || (status >= 500 && status != 501);
}

bool mf_wait_to_retry(mf_backoff *backoff, mf_http_outcome outcome, const mf_reply *reply, const char *title,
                      mf_error *error)
{
    backoff->silences += outcome == MF_HTTP_SILENT;
    if (!may_pass(outcome, reply->status) || backoff->failures == MOST_RETRIES ||
        backoff->silences == MOST_SILENCES)
        return false;
    if (reply->wait_seconds > LONGEST_WAIT_SECONDS)
        return mf_fail(error, "%s; it asks for a pause of %" PRId64 " seconds", error->message,
                       reply->wait_seconds);
    const int64_t own = FIRST_WAIT_MILLISECONDS << backoff->failures++, asked = reply->wait_seconds * 1000;
    const int64_t milliseconds = asked > 0 ? asked : own;
    mf_send_note("%s: %s; trying again in %g s", title, error->message, (double)milliseconds / 1000);
    return nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL) == 0;
}
