/* Naming, finding and evicting compiled code. */
#include "backend/toolchain/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/pool.h"

enum {
    KEY_DIGITS = sizeof(mf_key_text) - 1,
    RECENT_SECONDS = 600, /* a round figure, longer than any compile */
};

/* Keys */

static mf_cache_key hash_bytes(const void *bytes, size_t size_bytes)
{
    const XXH128_hash_t hash = XXH3_128bits(bytes, size_bytes);
    return (mf_cache_key){{hash.high64, hash.low64}};
}

void mf_add_to_key(mf_cache_key *key, const char *text)
{
    const mf_cache_key both[] = {*key, hash_bytes(text, strlen(text))};
    *key = hash_bytes(both, sizeof both);
}

bool mf_is_same_key(mf_cache_key a, mf_cache_key b)
{
    return a.halves[0] == b.halves[0] && a.halves[1] == b.halves[1];
}

mf_key_text mf_spell_key(mf_cache_key key)
{
    mf_key_text text;
    snprintf(text.digits, sizeof text.digits, "%016" PRIx64 "%016" PRIx64, key.halves[0], key.halves[1]);
    return text;
}

/* Paths */

bool mf_find_cache(mf_path *folder, mf_error *error)
{
    static const char *const places[][2] = {
        {"MOONFUSE_CACHE", ""}, {"XDG_CACHE_HOME", "/moonfuse"}, {"HOME", "/.cache/moonfuse"}};
    for (int at = 0; at < MF_LENGTH(places); at++) {
        const char *base = getenv(places[at][0]);
        if (base && *base) {
            const char *here = *base == '/' ? "" : "./"; /* or the compiler might take it for a flag */
            snprintf(folder->text, sizeof folder->text, "%s%s%s", here, base, places[at][1]);
            return true;
        }
    }
    return mf_fail(error, "HOME is not set; set MOONFUSE_CACHE to a folder for compiled code");
}

mf_path mf_cache_entry(const char *folder, mf_cache_key key, const char *suffix)
{
    char name[2 * KEY_DIGITS];
    snprintf(name, sizeof name, "%s%s", mf_spell_key(key).digits, suffix);
    return mf_join_path(folder, name);
}

mf_path mf_image_path(const char *folder, mf_cache_key image)
{
    return mf_cache_entry(folder, image, ".compiled");
}

/* Writing */

/* Unlike mf_write_file this does not wait for the disk, which would take longer than compiling a kernel. What
 * a power cut damages is found when it is read. */
static bool replace_file(const char *path, const void *bytes, size_t size_bytes, mf_error *error)
{
    static atomic_uint serial;
    char unfinished[sizeof(mf_path) + 32];
    FILE *out = NULL;
    do {
        snprintf(unfinished, sizeof unfinished, "%s.%d-%u", path, getpid(), serial++);
        out = fopen(unfinished, "wbxe");
    } while (!out && errno == EEXIST); /* processes in other containers may have the same id */
    const bool is_written = out && fwrite(bytes, 1, size_bytes, out) == size_bytes;
    if (out && fclose(out) == 0 && is_written && rename(unfinished, path) == 0)
        return true;
    mf_fail(error, "%s: %s", path, strerror(errno));
    unlink(unfinished);
    return false;
}

bool mf_write_entry(const char *folder, const char *path, const void *bytes, size_t size_bytes,
                    mf_error *error)
{
    return ((mf_is_folder(folder) || mf_make_folders(folder, error)) &&
            replace_file(path, bytes, size_bytes, error)) ||
           mf_fail(error,
                   "cannot write to the cache of compiled code: %s\n"
                   "  Set MOONFUSE_CACHE to a folder that you can write to",
                   error->message);
}

bool mf_store_image(const char *folder, const void *bytes, size_t size_bytes, mf_cache_key *image,
                    mf_error *error)
{
    *image = hash_bytes(bytes, size_bytes);
    return mf_write_entry(folder, mf_image_path(folder, *image).text, bytes, size_bytes, error);
}

/* A link holds its own key too, so that one with another's bytes counts as damaged. */
typedef struct {
    mf_cache_key key, image;
} link_file;

bool mf_link_to_image(const char *folder, mf_cache_key key, mf_cache_key image, mf_error *error)
{
    const link_file link = {key, image};
    return mf_write_entry(folder, mf_cache_entry(folder, key, ".link").text, &link, sizeof link, error);
}

/* Reading */

/* Marking it as used may fail, since a read-only cache still serves. */
static char *use_entry(const char *path, size_t *size_bytes)
{
    mf_error missing;
    utimensat(AT_FDCWD, path, NULL, 0);
    return mf_read_file(path, size_bytes, &missing);
}

bool mf_follow_link(const char *folder, mf_cache_key key, mf_cache_key *image)
{
    link_file link = {0};
    size_t size_bytes = 0;
    char *bytes = use_entry(mf_cache_entry(folder, key, ".link").text, &size_bytes);
    const bool is_whole = bytes && size_bytes == sizeof link;
    if (is_whole)
        memcpy(&link, bytes, sizeof link);
    free(bytes);
    *image = link.image;
    return is_whole && mf_is_same_key(link.key, key);
}

char *mf_read_image(const char *folder, mf_cache_key image, size_t *size_bytes)
{
    char *bytes = use_entry(mf_image_path(folder, image).text, size_bytes);
    if (bytes && mf_is_same_key(hash_bytes(bytes, *size_bytes), image))
        return bytes;
    free(bytes);
    return NULL;
}

/* Evicting */

typedef struct {
    const char *name;
    time_t used;
    int64_t size_bytes;
} entry;

/* These are only the starts of suffixes, so that they cover unfinished files too. */
static bool is_entry(const char *name)
{
    static const char *const suffixes[] = {".c", ".cu", ".compiled", ".so", ".link"};
    const char *suffix = name + strspn(name, "0123456789abcdef");
    for (int at = 0; suffix == name + KEY_DIGITS && at < MF_LENGTH(suffixes); at++)
        if (strncmp(suffix, suffixes[at], strlen(suffixes[at])) == 0)
            return true;
    return false;
}

/* A link has few bytes, but takes a whole block of the disk. */
static entry describe_entry(const char *name, const struct stat *status)
{
    const int64_t taken_bytes = (int64_t)status->st_blocks * S_BLKSIZE;
    return (entry){name, status->st_mtime, taken_bytes > status->st_size ? taken_bytes : status->st_size};
}

static int newest_first(const void *a, const void *b)
{
    const time_t first = ((const entry *)a)->used, second = ((const entry *)b)->used;
    return (first < second) - (first > second);
}

/* A full cache has tens of thousands of files, which are not worth listing after every compile. An entry of
 * its own records the last time. */
static bool is_due_for_trimming(const char *folder)
{
    const mf_path stamp = mf_cache_entry(folder, (mf_cache_key){0}, ".trimmed");
    struct stat status;
    mf_error ignored;
    const bool is_recent =
        stat(stamp.text, &status) == 0 && labs(time(NULL) - status.st_mtime) < RECENT_SECONDS;
    return !is_recent && replace_file(stamp.text, "", 0, &ignored);
}

void mf_trim_cache(const char *folder)
{
    DIR *listing = is_due_for_trimming(folder) ? opendir(folder) : NULL;
    if (!listing)
        return;
    mf_pool pool = {0};
    MF_LIST(entry) entries = {0};
    for (const struct dirent *file; (file = readdir(listing));) {
        struct stat status;
        if (is_entry(file->d_name) && fstatat(dirfd(listing), file->d_name, &status, 0) == 0)
            MF_PUSH(&pool, entries, describe_entry(mf_format(&pool, "%s", file->d_name), &status));
    }
    if (entries.items)
        qsort(entries.items, (size_t)entries.count, sizeof(entry), newest_first);
    int64_t total_bytes = 0;
    MF_EACH (entry, item, entries) {
        total_bytes += item->size_bytes;
        if (total_bytes > MF_CACHE_LIMIT_BYTES && item->used < time(NULL) - RECENT_SECONDS)
            unlinkat(dirfd(listing), item->name, 0);
    }
    mf_free_pool(&pool);
    closedir(listing);
}
