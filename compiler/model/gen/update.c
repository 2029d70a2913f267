/* Updates a generated folder without losing what its user did there.
 *
 * A record in the folder holds a hash of each file as it was generated, which tells hand edits from old
 * output. Files that are not in it, such as a trained model, are never touched. */
#include <stdlib.h>
#include <string.h>

#include "model/gen/generation.h"
#include "moonfuse/notes.h"
#include "moonfuse/random.h"

typedef enum {
    WRITE,
    LEAVE,      /* it is as wanted, and keeps its time so that make has nothing to do */
    BORROW,     /* likewise, but it may be the user's own, and so is not recorded */
    KEEP_EDITS, /* it would be generated as before */
    EDITED,
    FOREIGN,
} action;

/* Folders that earlier releases generated record this hash, so it must not change. */
static json_t *hash_bytes(const char *bytes, size_t size_bytes)
{
    uint64_t hash = mf_mix64(size_bytes);
    for (size_t at = 0; at < size_bytes; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, size_bytes - at < sizeof word ? size_bytes - at : sizeof word);
        hash = mf_mix64(hash ^ word);
    }
    return mf_describe_hash(hash);
}

/* NULL unless it is a regular file. */
static json_t *hash_file(const char *folder, const char *name)
{
    const mf_path path = mf_join_path(folder, name);
    mf_error ignored;
    size_t size_bytes = 0;
    char *bytes =
        mf_check_inside(folder, path.text, &ignored) ? mf_read_file(path.text, &size_bytes, &ignored) : NULL;
    json_t *hash = bytes ? hash_bytes(bytes, size_bytes) : NULL;
    free(bytes);
    return hash;
}

static size_t size_of(const mf_generated_file *file)
{
    return file->size_bytes ? file->size_bytes : strlen(file->text);
}

static action choose_action(const mf_generation *generation, const mf_generated_file *file,
                            const json_t *recorded, const json_t *wanted)
{
    if (!mf_holds(generation->folder, file->name))
        return WRITE;
    json_t *present = hash_file(generation->folder, file->name);
    const bool is_wanted = json_equal(present, wanted), is_unchanged = json_equal(present, recorded);
    const bool is_stamped = present && !recorded && file->is_stamped &&
                            file->is_stamped(mf_join_path(generation->folder, file->name).text);
    json_decref(present);
    if (is_wanted)
        return is_unchanged || is_stamped || !file->is_copy ? LEAVE : BORROW;
    if (is_unchanged || is_stamped || (recorded && generation->overwrite))
        return WRITE;
    if (!recorded)
        return FOREIGN;
    return json_equal(recorded, wanted) && !file->is_copy ? KEEP_EDITS : EDITED;
}

static bool check_not_input(const mf_generation *generation, const char *name, mf_error *error)
{
    return mf_check_not_input(mf_join_path(generation->folder, name).text, &generation->inputs,
                              generation->script, error);
}

/* Fills in an action for each file, and the new record. */
static bool choose_actions(const mf_generation *generation, const json_t *record, action *actions,
                           json_t *fresh, mf_error *error)
{
    for (int at = 0; at < generation->files.count; at++) {
        const mf_generated_file *file = &generation->files.items[at];
        if (!mf_check_below(generation->folder, file->name, error))
            return false;
        json_t *wanted = hash_bytes(file->text, size_of(file));
        actions[at] = choose_action(generation, file, json_object_get(record, file->name), wanted);
        if (actions[at] != BORROW)
            json_object_set(fresh, file->name, wanted);
        json_decref(wanted);
        if (actions[at] == WRITE && mf_holds(generation->folder, file->name) &&
            !check_not_input(generation, file->name, error))
            return false;
    }
    return true;
}

static bool check_none(const mf_generation *generation, const action *actions, action unwanted,
                       mf_error *error)
{
    const char *names = "";
    for (int at = 0; at < generation->files.count; at++)
        if (actions[at] == unwanted)
            names = mf_format(generation->pool, "%s%s%s", names, *names ? ", " : "",
                              generation->files.items[at].name);
    return !*names ||
           mf_fail(error, "%s has files that %s: %s\n  Choose another folder with --out, or %s",
                   generation->folder, unwanted == EDITED ? "were edited" : "were not generated there", names,
                   unwanted == EDITED ? "replace them with --overwrite" : "move them");
}

static bool update_file(const mf_generation *generation, const mf_generated_file *file, action action,
                        mf_error *error)
{
    const mf_path path = mf_join_path(generation->folder, file->name);
    if (action == KEEP_EDITS)
        mf_send_note("kept the edits in %s; --overwrite discards them", path.text);
    return action != WRITE ||
           (mf_make_parents(path.text, error) && mf_write_file(path.text, file->text, size_of(file), error));
}

static void remove_leftovers(const mf_generation *generation, json_t *record, const json_t *fresh)
{
    const char *folder = generation->folder, *name = NULL;
    json_t *recorded = NULL;
    mf_error kept;
    json_object_foreach (record, name, recorded) {
        const bool may_go = !json_object_get(fresh, name) && mf_check_below(folder, name, &kept) &&
                            check_not_input(generation, name, &kept);
        json_t *present = may_go ? hash_file(folder, name) : NULL;
        if (json_equal(present, recorded))
            mf_remove_holding(folder, name, &kept);
        json_decref(present);
    }
}

/* An update announces its files before it writes them, so that the next one knows them if it is cut short. */
static void adopt_announced(const char *folder, json_t *record)
{
    json_t *announced = mf_peek_json(folder, MF_GENERATING_FILE), *hash = NULL;
    const char *name = NULL;
    json_object_foreach (announced, name, hash) {
        json_t *present = hash_file(folder, name);
        if (json_equal(present, hash))
            json_object_set(record, name, hash);
        json_decref(present);
    }
    json_decref(announced);
}

static bool check_is_record(const char *folder, const char *name, mf_error *error)
{
    json_t *record = mf_peek_json(folder, name);
    const bool is_ours = json_is_object(record) || !mf_holds(folder, name);
    json_decref(record);
    return mf_check_below(folder, name, error) &&
           (is_ours ||
            mf_fail(error, "%s has a %s that is not Moonfuse's: choose another --out", folder, name));
}

static bool update_files(const mf_generation *generation, const action *actions, json_t *record,
                         const json_t *fresh, mf_error *error)
{
    const char *folder = generation->folder;
    bool ok = mf_write_json(folder, MF_GENERATED_FILE, record, error) &&
              mf_write_json(folder, MF_GENERATING_FILE, fresh, error);
    for (int at = 0; ok && at < generation->files.count; at++)
        ok = update_file(generation, &generation->files.items[at], actions[at], error);
    if (ok)
        remove_leftovers(generation, record, fresh);
    return ok && mf_write_json(folder, MF_GENERATED_FILE, fresh, error) &&
           mf_remove_holding(folder, MF_GENERATING_FILE, error);
}

bool mf_write_generation(const mf_generation *generation, mf_error *error)
{
    const char *folder = generation->folder;
    if (!check_is_record(folder, MF_GENERATED_FILE, error) ||
        !check_is_record(folder, MF_GENERATING_FILE, error))
        return false;
    json_t *record =
        mf_holds(folder, MF_GENERATED_FILE) ? mf_peek_json(folder, MF_GENERATED_FILE) : json_object();
    json_t *fresh = json_object();
    adopt_announced(folder, record);
    action *actions = MF_NEW(generation->pool, action, generation->files.count);
    const bool ok = choose_actions(generation, record, actions, fresh, error) &&
                    check_none(generation, actions, FOREIGN, error) &&
                    check_none(generation, actions, EDITED, error) &&
                    update_files(generation, actions, record, fresh, error);
    json_decref(record);
    json_decref(fresh);
    return ok;
}

bool mf_check_not_model(const char *folder, mf_error *error)
{
    return mf_check_not_entry(folder, error) &&
           (!mf_holds(folder, MF_MANIFEST_FILE) ||
            mf_fail(error, "%s holds a model: choose another --out", folder));
}
