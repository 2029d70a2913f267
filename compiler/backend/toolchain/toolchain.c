/* Each unit has a key of its own, but starting a compiler and parsing the headers takes as long as several
 * kernels do. So the units that are missing are dealt into a batch for each core. A batch becomes one image,
 * to which the cache links each of its units. */
#include "backend/toolchain/toolchain.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/toolchain/c_compiler.h"
#include "base/set.h"
#include "moonfuse/threads.h"

/* The length of a text stands for the time that it takes to compile. Both are round figures. */
enum {
    SMALLEST_BATCH_BYTES = 4 << 10,  /* less would spend more time on the headers than on its units */
    LARGEST_BATCH_BYTES = 256 << 10, /* the compiler's memory grows with its file */
};

typedef struct {
    const mf_unit *unit;
    mf_cache_key key;
    size_t size_bytes;
} keyed_unit;

typedef MF_LIST(const keyed_unit *) unit_list;

typedef struct {
    unit_list units;
    size_t size_bytes;
    mf_path source, library; /* the compiler's input and output */
    mf_process process;
} batch;

typedef struct {
    mf_pool pool;
    mf_c_compiler compiler;
    mf_path cache;
    mf_set sound_images; /* the keys of those that have been checked */

    const mf_unit *units;
    mf_loaded_unit *loaded;
    int count;
    batch *batches;
    int batch_count;
} build;

static bool same_key(const void *a, const void *b)
{
    return mf_is_same_key(*(const mf_cache_key *)a, *(const mf_cache_key *)b);
}

static bool has_key(const mf_set *set, mf_cache_key key)
{
    return mf_set_find(set, key.halves[0], &key, same_key) != NULL;
}

static void add_key(mf_pool *pool, mf_set *set, mf_cache_key key)
{
    mf_set_add(pool, set, key.halves[0], mf_duplicate(pool, &key, sizeof key));
}

/* What a unit's symbol is called in its image. */
static const char *exported_name(mf_pool *pool, const keyed_unit *keyed)
{
    return mf_format(pool, "mf_unit_%s", mf_spell_key(keyed->key).digits);
}

/* Loading */

/* The loader would crash on a library that was cut short. */
static bool is_sound(build *all, mf_cache_key image)
{
    if (has_key(&all->sound_images, image))
        return true;
    size_t size_bytes = 0;
    char *bytes = mf_read_image(all->cache.text, image, &size_bytes);
    if (!bytes)
        return false;
    free(bytes);
    add_key(&all->pool, &all->sound_images, image);
    return true;
}

static bool load_unit(build *all, const keyed_unit *keyed, mf_loaded_unit *loaded, mf_error *error)
{
    const char *name = exported_name(&all->pool, keyed);
    mf_cache_key image;
    if (!mf_follow_link(all->cache.text, keyed->key, &image) || !is_sound(all, image))
        return mf_fail(error, "compiled code has vanished from %s", all->cache.text);
    loaded->library = dlopen(mf_image_path(all->cache.text, image).text, RTLD_NOW | RTLD_LOCAL);
    loaded->address = loaded->library ? dlsym(loaded->library, name) : NULL;
    if (loaded->address)
        return true;
    mf_fail(error, "cannot load %s", dlerror());
    mf_unload_units(loaded, 1);
    return false;
}

void mf_unload_units(mf_loaded_unit *loaded, int count)
{
    for (int at = 0; at < count; at++) {
        if (loaded[at].library)
            dlclose(loaded[at].library);
        loaded[at] = (mf_loaded_unit){0};
    }
}

/* Batches */

static int largest_first(const void *a, const void *b)
{
    const keyed_unit *first = *(const keyed_unit *const *)a, *second = *(const keyed_unit *const *)b;
    if (first->size_bytes != second->size_bytes)
        return first->size_bytes < second->size_bytes ? 1 : -1;
    return (first > second) - (first < second);
}

static int count_batches(unit_list missing)
{
    size_t total_bytes = 0;
    MF_EACH (const keyed_unit *, keyed, missing)
        total_bytes += (*keyed)->size_bytes;
    const size_t cores = (size_t)mf_count_cores(), rounds = 1 + total_bytes / (cores * LARGEST_BATCH_BYTES);
    const size_t worthwhile = 1 + total_bytes / (2 * SMALLEST_BATCH_BYTES);
    const size_t count = worthwhile < cores * rounds ? worthwhile : cores * rounds;
    return count < (size_t)missing.count ? (int)count : missing.count;
}

/* The largest unit that is left goes to the smallest batch. */
static void deal_into_batches(build *all, unit_list missing)
{
    const int count = count_batches(missing);
    all->batches = MF_NEW(&all->pool, batch, count);
    all->batch_count = count;
    qsort(missing.items, (size_t)missing.count, sizeof *missing.items, largest_first);
    MF_EACH (const keyed_unit *, keyed, missing) {
        batch *smallest = all->batches;
        for (batch *other = all->batches; other < all->batches + count; other++)
            smallest = other->size_bytes < smallest->size_bytes ? other : smallest;
        MF_PUSH(&all->pool, smallest->units, *keyed);
        smallest->size_bytes += (*keyed)->size_bytes;
    }
}

static const char *join_units(mf_pool *pool, unit_list units)
{
    mf_text text;
    FILE *out = mf_start_text(&text);
    for (int at = 0; at < units.count; at++) {
        const mf_unit *unit = units.items[at]->unit;
        fprintf(out, "#define %s %s\n", unit->symbol, exported_name(pool, units.items[at]));
        fprintf(out, "#define MF_TITLE %s__%d\n", unit->title ? unit->title : "untitled", at);
        fprintf(out, "%s\n#undef MF_TITLE\n#undef %s\n\n", unit->text, unit->symbol);
    }
    return mf_finish_text(pool, &text);
}

static bool start_batch(build *all, batch *own, mf_error *error)
{
    const char *cache = all->cache.text, *text = join_units(&all->pool, own->units);
    mf_cache_key key = {0};
    mf_add_to_key(&key, text);
    own->source = mf_cache_entry(cache, key, ".c");
    if (!mf_write_entry(cache, own->source.text, text, strlen(text), error))
        return false;
    own->library = mf_cache_entry(cache, key, ".so.XXXXXX");
    const int file = mkstemp(own->library.text);
    if (file < 0)
        return mf_fail(error, "%s: %s", own->library.text, strerror(errno));
    close(file);
    unlink(own->library.text); /* if the linker truncated a file, ext4 would wait for the disk as it closed */
    return mf_start_compiling(&all->compiler, own->source.text, own->library.text, &own->process, error);
}

static bool publish(const build *all, const batch *own, mf_error *error)
{
    size_t size_bytes = 0;
    char *bytes = mf_read_file(own->library.text, &size_bytes, error);
    mf_cache_key image;
    bool ok = bytes && mf_store_image(all->cache.text, bytes, size_bytes, &image, error);
    free(bytes);
    MF_EACH (const keyed_unit *, keyed, own->units)
        ok = ok && mf_link_to_image(all->cache.text, (*keyed)->key, image, error);
    return ok;
}

/* Does nothing more if it has been finished before, or was never started. */
static bool finish_batch(const build *all, batch *own, mf_error *error)
{
    const bool ok =
        !own->process.id || (mf_finish_compiling(&all->compiler, own->source.text, &own->process, error) &&
                             publish(all, own, error));
    if (own->library.text[0])
        unlink(own->library.text);
    own->library.text[0] = '\0';
    return ok;
}

static bool compile(build *all, unit_list missing, mf_error *error)
{
    deal_into_batches(all, missing);
    const int most_at_once = mf_count_cores();
    for (int started = 0, finished = 0; finished < all->batch_count; finished++) {
        for (; started < all->batch_count && started - finished < most_at_once; started++)
            if (!start_batch(all, &all->batches[started], error))
                return false;
        if (!finish_batch(all, &all->batches[finished], error))
            return false;
    }
    mf_trim_cache(all->cache.text);
    return true;
}

/* The whole */

static bool load_or_compile(void *context, mf_error *error)
{
    build *all = context;
    if (!mf_find_cache(&all->cache, error) || !mf_open_c_compiler(&all->compiler, error))
        return false;
    keyed_unit *keyed = MF_NEW(&all->pool, keyed_unit, all->count);
    unit_list missing = {0};
    mf_set missing_keys = {0};
    for (int at = 0; at < all->count; at++) {
        keyed[at] = (keyed_unit){&all->units[at], all->compiler.key, strlen(all->units[at].text)};
        mf_add_to_key(&keyed[at].key, all->units[at].text);
        mf_error absent;
        if (has_key(&missing_keys, keyed[at].key) || load_unit(all, &keyed[at], &all->loaded[at], &absent))
            continue;
        add_key(&all->pool, &missing_keys, keyed[at].key);
        MF_PUSH(&all->pool, missing, &keyed[at]);
    }
    bool ok = missing.count == 0 || compile(all, missing, error);
    for (int at = 0; ok && at < all->count; at++)
        ok = all->loaded[at].library || load_unit(all, &keyed[at], &all->loaded[at], error);
    return ok;
}

/* After a failure, even one for lack of memory, every child is still waited for. */
static bool load_units(mf_c_compiler compiler, const mf_unit *units, int count, mf_loaded_unit *loaded,
                       mf_error *error)
{
    build all = {.compiler = compiler, .units = units, .loaded = loaded, .count = count};
    all.compiler.pool = &all.pool;
    memset(loaded, 0, (size_t)count * sizeof *loaded);
    const bool ok = mf_catch_exhaustion(load_or_compile, &all, error);
    mf_error later;
    for (int at = 0; at < all.batch_count; at++)
        finish_batch(&all, &all.batches[at], &later);
    if (!ok)
        mf_unload_units(loaded, count);
    mf_close_c_compiler(&all.compiler);
    mf_free_pool(&all.pool);
    return ok;
}

bool mf_load_units(const mf_unit *units, int count, const mf_settings *settings, mf_loaded_unit *loaded,
                   mf_error *error)
{
    const bool has_bf16 = settings->precision == MF_BFLOAT16 && !mf_isa_emulates(settings->isa, MF_BFLOAT16);
    char routines_name[32];
    snprintf(routines_name, sizeof routines_name, "%s%s", mf_isa_name(settings->isa),
             has_bf16 ? "_bf16" : "");
    const mf_c_compiler compiler = {.command = mf_setting("CC", "cc"),
                                    .isa_flags = mf_isa_flags(settings->isa, settings->precision),
                                    .routines_name = routines_name};
    return mf_check_isa(settings->isa, error) && load_units(compiler, units, count, loaded, error);
}

bool mf_check_unit_version(const mf_loaded_unit *loaded, mf_error *error)
{
    return *(const int *)loaded->address == MF_PROGRAM_VERSION ||
           mf_fail(error, "the headers in %s are those of another version of Moonfuse", mf_home());
}

const void *mf_build_and_load(const mf_unit *unit, const mf_settings *settings, mf_error *error)
{
    mf_loaded_unit loaded;
    const bool ok = mf_load_units(unit, 1, settings, &loaded, error) && mf_check_unit_version(&loaded, error);
    return ok ? loaded.address : NULL;
}

const void *mf_build_plugin(const char *text, const char *symbol, const char *compiler, const char *header,
                            mf_error *error)
{
    const mf_c_compiler foreign = {.command = compiler, .isa_flags = "", .foreign_header = header};
    mf_loaded_unit loaded;
    const bool ok = load_units(foreign, &(mf_unit){.text = text, .symbol = symbol}, 1, &loaded, error) &&
                    mf_check_unit_version(&loaded, error);
    return ok ? loaded.address : NULL;
}
