/* Requests to the hub, and when to repeat them. */
#ifndef MF_DATA_PRETRAINED_HTTP_H
#define MF_DATA_PRETRAINED_HTTP_H

#include "data/pretrained/hub_settings.h"
#include "data/pretrained/reply.h"

typedef enum {
    MF_HTTP_ANSWERED,    /* with any status */
    MF_HTTP_BROKEN,      /* the reply did not come whole */
    MF_HTTP_UNREACHABLE, /* there was no connection */
    MF_HTTP_SILENT,      /* it timed out */
    MF_HTTP_HOPELESS,    /* another try would end the same way */
} mf_http_outcome;

typedef struct {
    const mf_hub_settings *settings;
    const char *url;
    int64_t first_byte;
    /* Takes each part of the body of a 200 or a 206, or returns false to break off. If it is NULL, only the
     * headers are asked for. */
    bool (*receive)(void *context, const mf_reply *reply, const char *bytes, size_t size_bytes);
    void *context;
} mf_http_request;

/* Follows redirects, and sends the token to the endpoint's own scheme, host and port alone. The reply's
 * `etag` and `size_bytes` are the file's, wherever on the way they were given. Unless the status is 200 or
 * 206, the error says what happened. */
mf_http_outcome mf_send_request(const mf_http_request *request, mf_reply *reply, mf_error *error);

/* Counts the failures in a row. It starts as {0}. */
typedef struct {
    int failures, silences;
} mf_backoff;

/* If the failure may pass and tries remain, says so, waits, and returns true. */
bool mf_wait_to_retry(mf_backoff *backoff, mf_http_outcome outcome, const mf_reply *reply, const char *title,
                      mf_error *error);

#endif
