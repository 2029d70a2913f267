/* A model's cache has blobs/HASH, a link snapshots/COMMIT/FILE to each, refs/main with the commit in use, and
 * .no_exist/COMMIT/FILE for the files that it is known to lack. */
#include "front/pretrained/hub.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "front/pretrained/download.h"
#include "ir/pool.h"

typedef struct {
    mf_pool pool;
    const char *model, *file;
    const char *cache;  /* this model's */
    const char *commit; /* or NULL if nothing is cached */
} request;

bool mf_is_hub_name(const char *model)
{
    const char *slash = strchr(model, '/');
    const char *name = slash ? slash + 1 : model;
    for (const char *at = model; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at) && at != slash)
            return false;
    return isalnum((unsigned char)model[0]) && isalnum((unsigned char)name[0]) && !strstr(model, "..");
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *hub_home(mf_pool *pool)
{
    if (variable("HF_HOME"))
        return variable("HF_HOME");
    return variable("XDG_CACHE_HOME")
               ? mf_format(pool, "%s/huggingface", variable("XDG_CACHE_HOME"))
               : mf_format(pool, "%s/.cache/huggingface", variable("HOME") ? variable("HOME") : ".");
}

/* The first word of a file, or NULL. */
static const char *word_in(mf_pool *pool, const char *path)
{
    mf_error ignored;
    char *text = mf_read_file(path, NULL, &ignored);
    const char *word = text && isalnum((unsigned char)*text)
                           ? mf_format(pool, "%.*s", (int)strcspn(text, " \r\n/"), text)
                           : NULL;
    free(text);
    return word;
}

static void find_cache(request *wanted)
{
    mf_pool *pool = &wanted->pool;
    const char *all =
        variable("HF_HUB_CACHE") ? variable("HF_HUB_CACHE") : mf_format(pool, "%s/hub", hub_home(pool));
    const int owner = (int)strcspn(wanted->model, "/");
    const bool has_owner = wanted->model[owner] == '/';
    wanted->cache = mf_format(pool, "%s/models--%.*s%s%s", all, owner, wanted->model, has_owner ? "--" : "",
                              wanted->model + owner + has_owner);
    wanted->commit = word_in(pool, mf_format(pool, "%s/refs/main", wanted->cache));
}

static const char *folder_in(request *wanted, const char *part)
{
    return mf_format(&wanted->pool, "%s/%s/%s", wanted->cache, part, wanted->commit);
}

static bool is_offline(void)
{
    const char *value = variable("HF_HUB_OFFLINE");
    return value && (strchr("1tTyY", value[0]) || strcasecmp(value, "on") == 0);
}

static bool link_into_snapshot(request *wanted, const mf_reply *reply, mf_error *error)
{
    mf_pool *pool = &wanted->pool;
    wanted->commit = mf_format(pool, "%s", reply->commit);
    const char *snapshot = folder_in(wanted, "snapshots"), *refs = mf_format(pool, "%s/refs", wanted->cache);
    const mf_path link = mf_join_path(snapshot, wanted->file);
    return mf_make_folders(snapshot, error) && mf_make_folders(refs, error) &&
           (symlink(mf_join_path("../../blobs", reply->content).text, link.text) == 0 || errno == EEXIST ||
            mf_fail(error, "cannot write %s: %s", link.text, strerror(errno))) &&
           mf_write_file(mf_join_path(refs, "main").text, wanted->commit, strlen(wanted->commit), error);
}

/* Before any of its files has come, a missing one means that the model itself is. */
static bool explain_refusal(request *wanted, const mf_reply *reply, const char *url, mf_error *error)
{
    if (reply->status == 404 && wanted->commit)
        return mf_make_folders(folder_in(wanted, ".no_exist"), error) &&
               mf_write_file(mf_join_path(folder_in(wanted, ".no_exist"), wanted->file).text, "", 0, error);
    if (reply->status == 401 || reply->status == 403 || reply->status == 404)
        return mf_fail(
            error,
            "%s is not a file or folder, and the hub does not offer a model of that name (HTTP %ld). Check "
            "its spelling, or set HF_TOKEN if it is private",
            wanted->model, reply->status);
    return mf_fail(error, "cannot download %s: %s (HTTP %ld)", url,
                   reply->status == 200 ? "the reply is not a model hub's" : "the hub refused",
                   reply->status);
}

static bool is_whole(const mf_reply *reply, size_t size_bytes, const mf_reply *named, const char *url,
                     mf_error *error)
{
    if (reply->status != 200)
        return mf_fail(error, "cannot download %s: the hub refused (HTTP %ld)", url, reply->status);
    return (int64_t)size_bytes >= named->size_bytes ||
           mf_fail(error, "cannot download %s: only %zu of its %" PRId64 " bytes came", url, size_bytes,
                   named->size_bytes);
}

/* The file waits in memory until it is whole, so that not even a killed download leaves a part of it. */
static bool download(request *wanted, const char *url, const char *token, const mf_reply *named,
                     mf_error *error)
{
    char *bytes = NULL;
    size_t size_bytes = 0;
    FILE *memory = open_memstream(&bytes, &size_bytes);
    if (!memory)
        return mf_fail(error, "out of memory");
    const char *blobs = mf_format(&wanted->pool, "%s/blobs", wanted->cache);
    mf_reply reply;
    const bool came = mf_download(url, token, wanted->model, memory, &reply, error);
    fclose(memory);
    const bool ok = came && is_whole(&reply, size_bytes, named, url, error) &&
                    mf_make_folders(blobs, error) &&
                    mf_write_file(mf_join_path(blobs, named->content).text, bytes, size_bytes, error);
    free(bytes);
    return ok;
}

/* Mirrors name a file's commit and hash only when they are asked for the headers alone. */
static bool fetch(request *wanted, mf_error *error)
{
    mf_pool *pool = &wanted->pool;
    const char *endpoint = variable("HF_ENDPOINT") ? variable("HF_ENDPOINT") : "https://huggingface.co";
    const char *url = mf_format(pool, "%s/%s/resolve/%s/%s", endpoint, wanted->model,
                                wanted->commit ? wanted->commit : "main", wanted->file);
    const char *token = variable("HF_TOKEN") ? variable("HF_TOKEN")
                                             : word_in(pool, mf_format(pool, "%s/token", hub_home(pool)));
    mf_reply reply;
    const bool answered = mf_download(url, token, wanted->model, NULL, &reply, error);
    if (answered && (reply.status != 200 || !reply.commit[0] || !reply.content[0]))
        return explain_refusal(wanted, &reply, url, error);
    if (!answered || !download(wanted, url, token, &reply, error))
        return mf_fail(error, "%s\nTry again, or give a folder that holds the model's files", error->message);
    return link_into_snapshot(wanted, &reply, error);
}

static bool find_on_hub(request *wanted, mf_path *path, mf_error *error)
{
    find_cache(wanted);
    const bool is_known =
        wanted->commit && (mf_exists(mf_join_path(folder_in(wanted, "snapshots"), wanted->file).text) ||
                           mf_exists(mf_join_path(folder_in(wanted, ".no_exist"), wanted->file).text));
    if (!is_known && is_offline())
        return mf_fail(error, "%s is not a file or folder, its %s is not in %s, and HF_HUB_OFFLINE is set%s",
                       wanted->model, wanted->file, wanted->cache,
                       strchr(wanted->model, '/')
                           ? ""
                           : "; try the name with its owner, as in google-bert/bert-base-uncased");
    if (!is_known && !fetch(wanted, error))
        return false;
    *path = mf_join_path(folder_in(wanted, "snapshots"), wanted->file);
    return true;
}

bool mf_find_model_file(const char *model, const char *file, mf_path *path, mf_error *error)
{
    request wanted = {.model = model, .file = file};
    *path = mf_join_path(model, file);
    const bool ok = mf_is_folder(model) ||
                    (mf_is_hub_name(model) && !mf_exists(model)
                         ? find_on_hub(&wanted, path, error)
                         : mf_fail(error, "%s is neither a folder nor the name of a model", model));
    mf_free_pool(&wanted.pool);
    if (!mf_exists(path->text))
        path->text[0] = '\0';
    return ok;
}
