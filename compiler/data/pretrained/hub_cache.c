#include "data/pretrained/hub_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "data/pretrained/etag.h"
#include "data/pretrained/reply.h"
#include "moonfuse/files.h"
#include "moonfuse/notes.h"

/* Round figures: a lock is retried often enough to add no delay that a person sees, and its holder is given
 * up on only after it has had time for several retries of its own. */
enum { POLLS_PER_SECOND = 10, TIMEOUTS_TO_WAIT = 5 };

typedef struct {
    const mf_remote_file *file;
    const char *folder, *name, *path;
} blob;

mf_hub_cache mf_hub_cache_of(mf_pool *pool, const mf_hub_settings *settings, const char *model)
{
    const char *slash = strchr(model, '/');
    const char *name = slash ? mf_format(pool, "%.*s--%s", (int)(slash - model), model, slash + 1) : model;
    return (mf_hub_cache){pool, mf_format(pool, "%s/models--%s", settings->cache, name),
                          mf_format(pool, "%s/.locks/models--%s", settings->cache, name)};
}

static const char *path_in(const mf_hub_cache *cache, const char *part, const char *name)
{
    return mf_format(cache->pool, "%s/%s/%s", cache->folder, part, name);
}

const char *mf_cached_commit(const mf_hub_cache *cache)
{
    mf_error ignored;
    char *text = mf_read_file(path_in(cache, "refs", "main"), NULL, &ignored);
    const char *commit = text ? mf_format(cache->pool, "%.*s", (int)strcspn(text, "\r\n"), text) : "";
    free(text);
    return mf_is_commit(commit) ? commit : NULL;
}

const char *mf_snapshot_path(const mf_hub_cache *cache, const char *commit, const char *name)
{
    return mf_format(cache->pool, "%s/%s", path_in(cache, "snapshots", commit), name);
}

bool mf_is_known_to_lack(const mf_hub_cache *cache, const char *commit, const char *name)
{
    return mf_exists(mf_join_path(path_in(cache, ".no_exist", commit), name).text);
}

/* The record only saves a request, so a cache that cannot be written is no fault. */
void mf_record_lack(const mf_hub_cache *cache, const char *commit, const char *name)
{
    mf_error ignored;
    const char *folder = path_in(cache, ".no_exist", commit);
    if (mf_make_folders(folder, &ignored))
        mf_write_file(mf_join_path(folder, name).text, "", 0, &ignored);
}

static bool fail_to_write(const char *path, mf_error *error)
{
    return mf_fail(error, "cannot write %s: %s", path, strerror(errno));
}

/* Every client keeps an unfinished download under a name that starts with the blob's. */
static int64_t bytes_so_far(const blob *wanted)
{
    int64_t total = 0;
    DIR *listing = opendir(wanted->folder);
    if (!listing)
        return 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, wanted->name, strlen(wanted->name)) == 0 &&
            fstatat(dirfd(listing), entry->d_name, &status, 0) == 0)
            total += status.st_size;
    closedir(listing);
    return total;
}

typedef struct {
    int descriptor;
    bool is_held; /* some clusters' file systems have no locks */
} lock;

/* Waits for as long as the holder's download moves. A holder may remove the file, so each try opens it anew.
 */
static bool take_lock(lock *taken, const char *path, const blob *wanted, mf_error *error)
{
    const long patience = TIMEOUTS_TO_WAIT * wanted->file->settings->download_timeout_seconds;
    int64_t seen_bytes = -1;
    for (long idle_polls = 0; idle_polls < patience * POLLS_PER_SECOND; idle_polls++) {
        taken->descriptor = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0664);
        if (taken->descriptor < 0)
            return fail_to_write(path, error);
        fchmod(taken->descriptor, 0664); /* whatever the umask, since a group may share the cache */
        struct stat status;
        taken->is_held = flock(taken->descriptor, LOCK_EX | LOCK_NB) == 0;
        if (taken->is_held ? fstat(taken->descriptor, &status) == 0 && status.st_nlink > 0
                           : errno != EWOULDBLOCK)
            return true;
        close(taken->descriptor);
        if (seen_bytes < 0)
            mf_send_note("waiting for another process, which is downloading %s", wanted->file->title);
        const int64_t bytes = bytes_so_far(wanted);
        idle_polls = bytes == seen_bytes ? idle_polls : 0;
        seen_bytes = bytes;
        nanosleep(&(struct timespec){.tv_nsec = 1000000000 / POLLS_PER_SECOND}, NULL);
    }
    return mf_fail(error, "another process holds %s, and has downloaded nothing for %ld seconds", path,
                   patience);
}

static bool is_there(const blob *wanted)
{
    const int descriptor = open(wanted->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const bool is_sound = mf_is_copy_of(wanted->file, descriptor);
    close(descriptor);
    return is_sound;
}

/* Processes on several machines may share the cache, so a process's id would not make a name unique. */
static unsigned nonce(void)
{
    unsigned bits = 0;
    return getentropy(&bits, sizeof bits) == 0 ? bits : (unsigned)getpid();
}

/* A failed download is kept for the next run to continue, but only under the lock, which makes that safe. */
static bool download_blob(mf_pool *pool, const blob *wanted, bool is_locked, mf_error *error)
{
    const char *own = is_locked ? "" : mf_format(pool, ".%08x", nonce());
    const char *unfinished = mf_format(pool, "%s%s.incomplete", wanted->path, own);
    const int descriptor = open(unfinished, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail_to_write(unfinished, error);
    const bool ok = mf_download(wanted->file, descriptor, error) &&
                    ((fsync(descriptor) == 0 && rename(unfinished, wanted->path) == 0) ||
                     fail_to_write(wanted->path, error));
    if (!ok && (!is_locked || lseek(descriptor, 0, SEEK_END) == 0))
        unlink(unfinished);
    close(descriptor);
    return ok;
}

/* Without links the snapshot holds the file itself, as huggingface_hub's does. */
static bool link_blob(const blob *wanted, const char *path, bool is_new, mf_error *error)
{
    if (mf_exists(path))
        return true;
    unlink(path); /* a link whose blob was removed */
    if (wanted->file->settings->makes_links &&
        (symlink(mf_join_path("../../blobs", wanted->name).text, path) == 0 || errno == EEXIST))
        return true;
    return (is_new ? rename : link)(wanted->path, path) == 0 || fail_to_write(path, error);
}

/* Another client may have moved on to a newer commit meanwhile, and is not set back. */
static bool record_commit(const mf_hub_cache *cache, const char *commit, mf_error *error)
{
    return mf_cached_commit(cache) ||
           (mf_make_folders(path_in(cache, "refs", ""), error) &&
            mf_write_file(path_in(cache, "refs", "main"), commit, strlen(commit), error));
}

bool mf_add_to_cache(const mf_hub_cache *cache, const char *commit, const char *name,
                     const mf_remote_file *file, mf_error *error)
{
    mf_pool *pool = cache->pool;
    const char *blob_name = mf_blob_name(pool, file->etag, mf_format(pool, "%s/%s", commit, name));
    const blob wanted = {file, path_in(cache, "blobs", ""), blob_name, path_in(cache, "blobs", blob_name)};
    const char *path = mf_snapshot_path(cache, commit, name);
    lock taken = {0};
    if (!mf_make_folders(wanted.folder, error) || !mf_make_folders(cache->locks, error) ||
        !mf_make_folders(path_in(cache, "snapshots", commit), error) ||
        !take_lock(&taken, mf_format(pool, "%s/%s.lock", cache->locks, blob_name), &wanted, error))
        return false;
    const bool is_new = !mf_exists(path) && !is_there(&wanted);
    const bool ok = (!is_new || download_blob(pool, &wanted, taken.is_held, error)) &&
                    link_blob(&wanted, path, is_new, error) && record_commit(cache, commit, error);
    close(taken.descriptor);
    return ok;
}
