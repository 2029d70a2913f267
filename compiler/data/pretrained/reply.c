#include "data/pretrained/reply.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

bool mf_is_commit(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]))
        length++;
    return length > 0 && length < MF_NAME_BYTES && !text[length];
}

static int64_t number_in(const char *text)
{
    return isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : 0;
}

static void take_etag(char *etag, const char *value)
{
    value += strncmp(value, "W/", 2) == 0 ? 2 : 0;
    value += *value == '"';
    snprintf(etag, MF_HEADER_BYTES, "%.*s", (int)strcspn(value, "\""), value);
}

static void wait_at_least(mf_reply *reply, int64_t seconds)
{
    if (seconds > reply->wait_seconds)
        reply->wait_seconds = seconds;
}

/* It is a number of seconds, or a date. */
static int64_t retry_after(const char *value)
{
    return isdigit((unsigned char)*value) ? number_in(value) : curl_getdate(value, NULL) - time(NULL);
}

/* As in "resolvers";r=0;t=55, where no requests remain for the next 55 seconds. */
static int64_t rate_limit_reset(const char *value)
{
    static const char spent[] = ";r=0;t=";
    const char *found = strstr(value, spent);
    return found ? number_in(found + strlen(spent)) : 0;
}

static void take_field(mf_reply *reply, const char *name, const char *value)
{
    if (strcasecmp(name, "X-Repo-Commit") == 0)
        snprintf(reply->commit, sizeof reply->commit, "%s", mf_is_commit(value) ? value : "");
    else if (strcasecmp(name, "ETag") == 0)
        take_etag(reply->etag, value);
    else if (strcasecmp(name, "X-Linked-ETag") == 0)
        take_etag(reply->linked_etag, value);
    else if (strcasecmp(name, "Content-Length") == 0)
        reply->size_bytes = number_in(value);
    else if (strcasecmp(name, "X-Linked-Size") == 0)
        reply->linked_size_bytes = number_in(value);
    else if (strcasecmp(name, "Content-Range") == 0)
        reply->range_start = number_in(value + strcspn(value, "0123456789*"));
    else if (strcasecmp(name, "Retry-After") == 0)
        wait_at_least(reply, retry_after(value));
    else if (strcasecmp(name, "RateLimit") == 0)
        wait_at_least(reply, rate_limit_reset(value));
    else if (strcasecmp(name, "X-Error-Code") == 0)
        snprintf(reply->error_code, sizeof reply->error_code, "%s", value);
    else if (strcasecmp(name, "X-Error-Message") == 0)
        snprintf(reply->error_message, sizeof reply->error_message, "%s", value);
}

void mf_take_header(mf_reply *reply, const char *line, size_t size_bytes)
{
    char text[MF_HEADER_BYTES] = "";
    size_t length = 0;
    for (; length < size_bytes && length < sizeof text - 1; length++)
        text[length] = line[length] >= ' ' && line[length] <= '~' ? line[length] : ' ';
    while (length > 0 && text[length - 1] == ' ')
        text[--length] = '\0';
    char *colon = strchr(text, ':');
    if (strncmp(text, "HTTP/", strlen("HTTP/")) == 0) {
        const char *gap = text + strcspn(text, " ");
        *reply = (mf_reply){.status = (long)number_in(gap + strspn(gap, " "))};
    } else if (colon) {
        *colon = '\0';
        take_field(reply, text, colon + 1 + strspn(colon + 1, " "));
    }
}
