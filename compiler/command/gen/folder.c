/* Updates a generated folder without losing what its user did there.
 *
 * A record in the folder holds a hash of each file as it was generated, which tells hand edits from old
 * output. Files that are not in it, such as a trained model, are never touched. */
#include <inttypes.h>
#include <jansson.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "command/gen/gen.h"
#include "emit/cache.h"

#define RECORD ".generated.json"

typedef enum { WRITE, LEAVE, KEEP_EDITS, CONFLICT } action;

static const char *hash_text(mf_pool *pool, const char *text)
{
    mf_cache_key key = {0};
    mf_add_to_key(&key, text);
    return mf_format(pool, "%016" PRIx64, key.halves[0]);
}

/* Empty if the file cannot be read. */
static const char *hash_file(mf_pool *pool, const char *path)
{
    mf_error ignored;
    char *text = mf_read_file(path, NULL, &ignored);
    const char *hash = text ? hash_text(pool, text) : "";
    free(text);
    return hash;
}

static bool is_recorded(const json_t *record, const char *name, const char *hash)
{
    const char *recorded = json_string_value(json_object_get(record, name));
    return recorded && strcmp(recorded, hash) == 0;
}

static action choose_action(const mf_generation *generation, const json_t *record,
                            const mf_generated_file *file)
{
    const mf_path path = mf_join_path(generation->folder, file->name);
    const char *present = hash_file(generation->pool, path.text);
    const char *wanted = hash_text(generation->pool, file->text);
    if (strcmp(present, wanted) == 0)
        return LEAVE; /* with its time, so that make has nothing to do */
    if (!mf_exists(path.text) || is_recorded(record, file->name, present) || generation->arguments->overwrite)
        return WRITE;
    return is_recorded(record, file->name, wanted) ? KEEP_EDITS : CONFLICT;
}

static bool check_for_conflicts(const mf_generation *generation, const json_t *record, mf_error *error)
{
    const char *names = "";
    MF_EACH (mf_generated_file, file, generation->files)
        if (choose_action(generation, record, file) == CONFLICT)
            names = mf_format(generation->pool, "%s%s%s", names, *names ? ", " : "", file->name);
    return !*names || mf_fail(error,
                              "%s has files that were edited or written by hand: %s\n"
                              "  Choose another folder with --out, or replace them with --overwrite",
                              generation->folder, names);
}

static bool update_file(const mf_generation *generation, const json_t *record, const mf_generated_file *file,
                        mf_error *error)
{
    const mf_path path = mf_join_path(generation->folder, file->name);
    const action action = choose_action(generation, record, file);
    if (action == KEEP_EDITS)
        fprintf(stderr, "kept the edits in %s; --overwrite discards them\n", path.text);
    mf_path parent = path;
    return action != WRITE || (mf_make_folders(dirname(parent.text), error) &&
                               mf_write_file(path.text, file->text, strlen(file->text), error));
}

static void remove_leftovers(const mf_generation *generation, json_t *record, const json_t *fresh)
{
    for (void *entry = json_object_iter(record); entry; entry = json_object_iter_next(record, entry)) {
        const char *name = json_object_iter_key(entry);
        const mf_path path = mf_join_path(generation->folder, name);
        if (!json_object_get(fresh, name) && !strstr(name, "../") &&
            is_recorded(record, name, hash_file(generation->pool, path.text)))
            remove(path.text);
    }
}

static bool write_record(const json_t *record, const char *path, mf_error *error)
{
    mf_atomic_file file;
    if (!mf_begin_file(&file, path, error))
        return false;
    json_dumpf(record, file.stream, JSON_INDENT(2));
    fputc('\n', file.stream);
    return mf_commit_file(&file, error);
}

bool mf_write_generation(const mf_generation *generation, mf_error *error)
{
    const mf_path record_path = mf_join_path(generation->folder, RECORD);
    json_t *record = json_load_file(record_path.text, 0, NULL), *fresh = json_object();
    bool ok = check_for_conflicts(generation, record, error);
    MF_EACH (mf_generated_file, file, generation->files) {
        ok = ok && update_file(generation, record, file, error);
        json_object_set_new(fresh, file->name, json_string(hash_text(generation->pool, file->text)));
    }
    if (ok)
        remove_leftovers(generation, record, fresh);
    ok = ok && write_record(fresh, record_path.text, error);
    json_decref(record);
    json_decref(fresh);
    return ok;
}

bool mf_is_generated(const char *folder)
{
    return mf_exists(mf_join_path(folder, RECORD).text);
}
