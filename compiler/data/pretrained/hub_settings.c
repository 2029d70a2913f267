#include "data/pretrained/hub_settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "moonfuse/files.h"

/* Round figures, which trade the wait for a dead server against giving up on a slow one. */
enum { ETAG_TIMEOUT_SECONDS = 10, DOWNLOAD_TIMEOUT_SECONDS = 60, LONGEST_TIMEOUT_SECONDS = 3600 };

/* An empty one counts as unset. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = variable(name);
    return value ? value : otherwise;
}

static bool is_true(const char *name)
{
    static const char *const words[] = {"1", "on", "yes", "true"};
    for (int at = 0; at < MF_LENGTH(words); at++)
        if (strcasecmp(variable_or(name, ""), words[at]) == 0)
            return true;
    return false;
}

static long seconds_in(const char *name, long usual)
{
    const long seconds = strtol(variable_or(name, ""), NULL, 10);
    return seconds <= 0 ? usual : seconds < LONGEST_TIMEOUT_SECONDS ? seconds : LONGEST_TIMEOUT_SECONDS;
}

/* Expands ~ or ~USER at the start of a path. */
static const char *expand_home(mf_pool *pool, const char *path)
{
    if (path[0] != '~')
        return path;
    const int length = (int)strcspn(path + 1, "/");
    const char *home = length == 0 ? variable("HOME") : NULL;
    if (!home) {
        const struct passwd *user =
            length == 0 ? getpwuid(getuid()) : getpwnam(mf_format(pool, "%.*s", length, path + 1));
        home = user ? user->pw_dir : NULL;
    }
    return home ? mf_format(pool, "%s%s", home, path + 1 + length) : path;
}

/* Expands $NAME and ${NAME}. One that is not set stays as it is. */
static const char *expand_variables(mf_pool *pool, const char *path)
{
    const char *done = "";
    for (const char *sign; (sign = strchr(path, '$'));) {
        const bool is_braced = sign[1] == '{' && strchr(sign, '}');
        const char *name = sign + 1 + is_braced, *end = name;
        while (is_braced ? *end != '}' : isalnum((unsigned char)*end) || *end == '_')
            end++;
        const char *value = getenv(mf_format(pool, "%.*s", (int)(end - name), name));
        end += is_braced;
        done =
            mf_format(pool, "%s%.*s%s", done, (int)((value ? sign : end) - path), path, value ? value : "");
        path = end;
    }
    return mf_format(pool, "%s%s", done, path);
}

static const char *path_in(mf_pool *pool, const char *name, const char *otherwise)
{
    return expand_variables(pool, expand_home(pool, variable_or(name, otherwise)));
}

/* The first word, or NULL. A line break must never reach a request's header. */
static const char *clean_token(mf_pool *pool, const char *text)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    return *text ? mf_format(pool, "%.*s", (int)strcspn(text, blanks), text) : NULL;
}

static void find_token(mf_hub_settings *settings, mf_pool *pool, const char *home)
{
    static const char *const names[] = {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"};
    for (int at = 0; at < MF_LENGTH(names); at++) {
        settings->token_source = names[at];
        if ((settings->token = clean_token(pool, variable_or(names[at], ""))))
            return;
    }
    settings->token_source = path_in(pool, "HF_TOKEN_PATH", mf_format(pool, "%s/token", home));
    mf_error ignored;
    char *text = mf_read_file(settings->token_source, NULL, &ignored);
    settings->token = text ? clean_token(pool, text) : NULL;
    free(text);
}

static const char *endpoint_of(mf_pool *pool)
{
    char *endpoint = mf_format(pool, "%s", variable_or("HF_ENDPOINT", "https://huggingface.co"));
    for (size_t length = strlen(endpoint); length > 0 && endpoint[length - 1] == '/'; length--)
        endpoint[length - 1] = '\0';
    return endpoint;
}

mf_hub_settings mf_read_hub_settings(mf_pool *pool)
{
    const char *home = path_in(pool, "HF_HOME",
                               mf_format(pool, "%s/huggingface", variable_or("XDG_CACHE_HOME", "~/.cache")));
    const char *offline = variable("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    mf_hub_settings settings = {
        .endpoint = endpoint_of(pool),
        .cache = path_in(pool, "HF_HUB_CACHE",
                         variable_or("HUGGINGFACE_HUB_CACHE", mf_format(pool, "%s/hub", home))),
        .offline_variable = is_true(offline) ? offline : NULL,
        .etag_timeout_seconds = seconds_in("HF_HUB_ETAG_TIMEOUT", ETAG_TIMEOUT_SECONDS),
        .download_timeout_seconds = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT", DOWNLOAD_TIMEOUT_SECONDS),
        .shows_progress = !is_true("HF_HUB_DISABLE_PROGRESS_BARS"),
        .makes_links = !is_true("HF_HUB_DISABLE_SYMLINKS"),
    };
    if (!settings.offline_variable && !is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        find_token(&settings, pool, home);
    return settings;
}
