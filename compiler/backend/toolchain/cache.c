/* Naming, finding and evicting compiled programs. */
#include "backend/toolchain/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/pool.h"
#include "moonfuse/random.h"

enum { KEY_DIGITS = 32, RECENT_SECONDS = 600 };

static void add_word(mf_cache_key *key, uint64_t word)
{
    key->halves[0] = mf_mix64(key->halves[0] ^ word);
    key->halves[1] = mf_mix64(key->halves[1] + key->halves[0]);
}

void mf_add_to_key(mf_cache_key *key, const char *text)
{
    mf_add_bytes_to_key(key, text, strlen(text));
}

void mf_add_bytes_to_key(mf_cache_key *key, const char *bytes, size_t size_bytes)
{
    add_word(key, size_bytes);
    for (size_t at = 0; at < size_bytes; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, size_bytes - at < sizeof word ? size_bytes - at : sizeof word);
        add_word(key, word);
    }
}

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
    char name[KEY_DIGITS + 16];
    snprintf(name, sizeof name, "%016" PRIx64 "%016" PRIx64 "%s", key.halves[0], key.halves[1], suffix);
    return mf_join_path(folder, name);
}

bool mf_cache_source(const char *folder, const char *path, const char *text, mf_error *error)
{
    return (mf_make_folders(folder, error) && mf_write_file(path, text, strlen(text), error)) ||
           mf_fail(error,
                   "cannot write to the cache of compiled code: %s\n"
                   "  Set MOONFUSE_CACHE to a folder that you can write to",
                   error->message);
}

bool mf_touch_entry(const char *path)
{
    return utimensat(AT_FDCWD, path, NULL, 0) == 0 || mf_exists(path); /* a read-only cache still serves */
}

typedef struct {
    const char *name;
    time_t used;
    int64_t size_bytes;
} entry;

static bool is_entry(const char *name)
{
    const char *suffix = name + strspn(name, "0123456789abcdef");
    return suffix == name + KEY_DIGITS && (strncmp(suffix, ".so", 3) == 0 || strncmp(suffix, ".c", 2) == 0);
}

static int newest_first(const void *a, const void *b)
{
    const time_t first = ((const entry *)a)->used, second = ((const entry *)b)->used;
    return (first < second) - (first > second);
}

void mf_trim_cache(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    mf_pool pool = {0};
    MF_LIST(entry) entries = {0};
    for (const struct dirent *file; (file = readdir(listing));) {
        struct stat status;
        if (is_entry(file->d_name) && fstatat(dirfd(listing), file->d_name, &status, 0) == 0)
            MF_PUSH(&pool, entries,
                    (entry){mf_format(&pool, "%s", file->d_name), status.st_mtime, status.st_size});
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
