/* A cached model stays at its commit, and the hub is asked only for files of which the cache knows nothing.
 * If the hub is out of reach from the start, the cache alone serves. */
#include "data/pretrained/hub.h"

#include <ctype.h>
#include <curl/curl.h>
#include <string.h>
#include <sys/stat.h>

#include "data/pretrained/http.h"
#include "data/pretrained/hub_cache.h"
#include "moonfuse/notes.h"

typedef struct {
    mf_model_source *source;
    const char *name, *title; /* the file's name, and for messages that with the model's name */
    mf_pool *pool;
    mf_hub_settings settings;
    mf_hub_cache cache;
} search;

static bool starts_word(const char *text)
{
    return isalnum((unsigned char)*text) || *text == '_';
}

/* A name may not have "--", which stands for a slash in the cache's folders. */
bool mf_is_hub_name(const char *model)
{
    const char *slash = strchr(model, '/');
    for (const char *at = model; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at) && at != slash)
            return false;
    return starts_word(model) && (!slash || starts_word(slash + 1)) && !strstr(model, "..") &&
           !strstr(model, "--");
}

static const char *url_of(const search *wanted)
{
    const mf_model_source *source = wanted->source;
    char *name = curl_easy_escape(NULL, wanted->name, 0);
    const char *url = mf_format(wanted->pool, "%s/%s/resolve/%s/%s", wanted->settings.endpoint, source->name,
                                source->commit[0] ? source->commit : "main", name ? name : "");
    curl_free(name);
    return url;
}

static bool may_do_without_hub(const mf_model_source *source)
{
    return source->commit[0] && !source->has_answered;
}

/* Mirrors name a file's commit and hash only when they are asked for the headers alone. */
static bool ask_about(const search *wanted, mf_reply *reply, mf_error *error)
{
    const mf_http_request request = {.settings = &wanted->settings, .url = url_of(wanted)};
    for (mf_backoff backoff = {0};;) {
        const mf_http_outcome outcome = mf_send_request(&request, reply, error);
        const bool is_away = outcome == MF_HTTP_UNREACHABLE || outcome == MF_HTTP_SILENT;
        if ((is_away && may_do_without_hub(wanted->source)) ||
            !mf_wait_to_retry(&backoff, outcome, reply, wanted->title, error))
            return outcome == MF_HTTP_ANSWERED;
    }
}

static bool has_code(const mf_reply *reply, const char *code)
{
    return strcmp(reply->error_code, code) == 0;
}

/* A mirror's 404 may have no code. It is about the file only if the model is known to exist. */
static bool says_file_is_lacking(const search *wanted, const mf_reply *reply)
{
    return reply->status == 404 &&
           (has_code(reply, "EntryNotFound") || (has_code(reply, "") && wanted->source->commit[0]));
}

static const char *token_advice(const search *wanted)
{
    if (wanted->settings.token)
        return mf_format(wanted->pool, "check that the token in %s may read it",
                         wanted->settings.token_source);
    return wanted->settings.token_source ? "set HF_TOKEN to a token that may read it"
                                         : "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which holds back your token";
}

static bool fail_to_download(const search *wanted, mf_error *error)
{
    return mf_fail(error, "cannot download %s: %s\nTry again, or give a folder that holds the model's files",
                   wanted->title, error->message);
}

static bool fail_as_outdated(const search *wanted, mf_error *error)
{
    return mf_fail(error,
                   "the hub no longer offers the cached version of %s: remove %s/refs/main to use its newest",
                   wanted->source->name, wanted->cache.folder);
}

static bool explain_refusal(const search *wanted, const mf_reply *reply, mf_error *error)
{
    const char *model = wanted->source->name;
    if (has_code(reply, "GatedRepo"))
        return mf_fail(error, "%s is a gated model (%s). Ask for access on its page at the hub, and then %s",
                       model, error->message, token_advice(wanted));
    if (has_code(reply, "RevisionNotFound") && wanted->source->commit[0])
        return fail_as_outdated(wanted, error);
    if (reply->status == 401 || reply->status == 403 || reply->status == 404)
        return mf_fail(
            error,
            "%s is not a file or folder, and the hub does not offer a model of that name (%s). Check "
            "its spelling. If it is private, %s",
            model, error->message, token_advice(wanted));
    return fail_to_download(wanted, error);
}

/* Fails unless the reply describes the file, or says that the model lacks it. */
static bool describe(const search *wanted, mf_reply *reply, mf_error *error)
{
    const char *commit = wanted->source->commit;
    if (!ask_about(wanted, reply, error))
        return fail_to_download(wanted, error);
    if (says_file_is_lacking(wanted, reply))
        return true;
    if (reply->status != 200)
        return explain_refusal(wanted, reply, error);
    if (!reply->commit[0] || !reply->etag[0])
        return mf_fail(
            error,
            "cannot download %s: the reply is not a model hub's, as it has no valid commit or ETag. "
            "Check HF_ENDPOINT and any proxy",
            wanted->title);
    return !commit[0] || strcmp(commit, reply->commit) == 0 || fail_as_outdated(wanted, error);
}

static bool fetch(const search *wanted, const mf_reply *reply, mf_error *error)
{
    mf_model_source *source = wanted->source;
    source->has_answered = true;
    if (reply->status == 404) {
        if (has_code(reply, "EntryNotFound") && reply->commit[0])
            mf_record_lack(&wanted->cache, reply->commit, wanted->name);
        return true;
    }
    memcpy(source->commit, reply->commit, sizeof source->commit);
    const mf_remote_file file = {&wanted->settings, url_of(wanted), wanted->title, reply->etag,
                                 reply->size_bytes};
    return mf_add_to_cache(&wanted->cache, source->commit, wanted->name, &file, error) ||
           fail_to_download(wanted, error);
}

static bool ask_hub(const search *wanted, mf_error *error)
{
    mf_model_source *source = wanted->source;
    mf_reply reply;
    if (describe(wanted, &reply, error))
        return fetch(wanted, &reply, error);
    if (!may_do_without_hub(source))
        return false;
    mf_send_note("note: using only what is cached of %s, because %.*s", source->name,
                 (int)strcspn(error->message, "\n"), error->message);
    source->why_unasked = *error;
    return true;
}

static bool stay_offline(const search *wanted, mf_error *error)
{
    mf_model_source *source = wanted->source;
    source->is_offline = true;
    mf_fail(&source->why_unasked, "%s is set", wanted->settings.offline_variable);
    return source->commit[0] ||
           mf_fail(error, "%s is not a file or folder, it is not in %s, and %s%s", source->name,
                   wanted->settings.cache, source->why_unasked.message,
                   strchr(source->name, '/')
                       ? ""
                       : "; try the name with its owner, as in google-bert/bert-base-uncased");
}

static bool is_settled(const search *wanted)
{
    const char *commit = wanted->source->commit;
    return commit[0] && (mf_exists(mf_snapshot_path(&wanted->cache, commit, wanted->name)) ||
                         mf_is_known_to_lack(&wanted->cache, commit, wanted->name));
}

static bool find_on_hub(mf_model_source *source, const char *name, mf_model_file *found, mf_error *error)
{
    mf_pool pool = {0};
    search wanted = {.source = source,
                     .name = name,
                     .title = mf_format(&pool, "%s/%s", source->name, name),
                     .pool = &pool,
                     .settings = mf_read_hub_settings(&pool)};
    wanted.cache = mf_hub_cache_of(&pool, &wanted.settings, source->name);
    const char *cached = source->commit[0] ? NULL : mf_cached_commit(&wanted.cache);
    if (cached)
        snprintf(source->commit, sizeof source->commit, "%s", cached);
    const bool ok = is_settled(&wanted) || source->why_unasked.message[0] ||
                    (wanted.settings.offline_variable ? stay_offline : ask_hub)(&wanted, error);
    found->is_unknown = source->why_unasked.message[0] && !is_settled(&wanted);
    if (source->commit[0])
        found->path = mf_join_path("", mf_snapshot_path(&wanted.cache, source->commit, name));
    mf_free_pool(&pool);
    return ok;
}

static bool find_in_folder(const char *folder, const char *name, mf_model_file *found, mf_error *error)
{
    struct stat status;
    found->path = mf_join_path(folder, name);
    return mf_exists(found->path.text) || lstat(found->path.text, &status) != 0 ||
           mf_fail(error, "%s is a link to a file that is missing. Copy a cached model with cp -rL",
                   found->path.text);
}

static bool locate(mf_model_source *source, const char *name, mf_model_file *found, mf_error *error)
{
    const char *model = source->name;
    if (mf_is_folder(model))
        return find_in_folder(model, name, found, error);
    if (mf_exists(model))
        return mf_fail(error, "%s is a file: give the folder that holds the model's files", model);
    return mf_is_hub_name(model) ? find_on_hub(source, name, found, error)
                                 : mf_fail(error, "%s is neither a folder nor the name of a model", model);
}

static bool is_lfs_pointer(const char *path)
{
    static const char heading[] = "version https://git-lfs.github.com/spec/";
    char start[sizeof heading] = "";
    FILE *stream = fopen(path, "rbe");
    const bool found = stream && fgets(start, sizeof start, stream) && strcmp(start, heading) == 0;
    if (stream)
        fclose(stream);
    return found;
}

bool mf_find_model_file(mf_model_source *source, const char *name, mf_model_file *found, mf_error *error)
{
    *found = (mf_model_file){0};
    if (!locate(source, name, found, error))
        return false;
    char *path = found->path.text;
    struct stat status;
    if (stat(path, &status) != 0) {
        path[0] = '\0';
        return true;
    }
    if (!S_ISREG(status.st_mode))
        return mf_fail(error, "%s is not a regular file", path);
    return !is_lfs_pointer(path) ||
           mf_fail(
               error,
               "%s is a Git LFS pointer, and not the file itself: run `git lfs install && git lfs pull` in "
               "its folder",
               path);
}

bool mf_fail_as_unknown(const mf_model_source *source, const char *name, mf_error *error)
{
    return mf_fail(error, "%s is not in the cache, and %s", name, source->why_unasked.message);
}
