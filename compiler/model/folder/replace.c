/* Puts a new model in the place of an old one, so that the folder holds one whole model at every moment.
 *
 * The new model trains in unfinished/. Writing a plan there commits it: from then on readers take each entry
 * from unfinished/ while it is there, and from the folder once it has moved. Whoever next trains in the
 * folder carries out a plan that was cut short. The plan has the size and time of each file that it will
 * remove or replace, since that may have been edited by then. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "model/folder/output.h"
#include "model/folder/ownership.h"

#define MARK MF_UNFINISHED_FOLDER "/.replacing"
#define PLAN MF_UNFINISHED_FOLDER "/" MF_PLAN_FILE

bool mf_is_staging(const char *folder)
{
    return mf_holds(folder, MARK);
}

/* The old model's files may be private, and the new ones get their permissions only at the end. */
bool mf_begin_staging(const char *folder, mf_error *error)
{
    const mf_path place = mf_join_path(folder, MF_UNFINISHED_FOLDER);
    return mf_check_below(folder, MARK, error) &&
           (mkdir(place.text, 0700) == 0 || mf_make_folders(place.text, error)) &&
           mf_write_file(mf_join_path(folder, MARK).text, "", 0, error);
}

static mf_path staged_name(const char *name)
{
    return mf_join_path(MF_UNFINISHED_FOLDER, name);
}

static bool is_source(const char *name)
{
    return strncmp(name, MF_GRAPH_FOLDER "/", strlen(MF_GRAPH_FOLDER "/")) == 0;
}

/* A script finds its modules beside it, so the sources are all copied before any of them goes. */
static bool copy_source(const char *folder, const char *name, mf_error *error)
{
    const mf_path from = mf_join_path(folder, staged_name(name).text), to = mf_join_path(folder, name);
    return !is_source(name) || !mf_exists(from.text) ||
           (mf_check_inside(folder, from.text, error) && mf_make_parents(to.text, error) &&
            mf_copy_file(from.text, to.text, error));
}

static bool move_up(const char *folder, const char *name, mf_error *error)
{
    const mf_path from = mf_join_path(folder, staged_name(name).text), to = mf_join_path(folder, name);
    const bool has_moved = is_source(name) || !mf_exists(from.text);
    return (has_moved ||
            (mf_make_parents(to.text, error) &&
             (rename(from.text, to.text) == 0 ||
              mf_fail(error, "cannot move %s to %s: %s", from.text, to.text, strerror(errno))))) &&
           mf_remove_holding(folder, staged_name(name).text, error);
}

/* The folder may have come from a stranger, so the plan's names must not lead out of it. */
static bool check_name(const char *folder, const char *name, mf_error *error)
{
    return mf_check_below(folder, name, error) && mf_check_below(folder, staged_name(name).text, error);
}

static json_t *describe_version(const char *folder, const char *name)
{
    struct stat status;
    return lstat(mf_join_path(folder, name).text, &status) != 0
               ? json_null()
               : json_sprintf("%lld %lld.%09ld", (long long)status.st_size, (long long)status.st_mtim.tv_sec,
                              status.st_mtim.tv_nsec);
}

static bool is_as_planned(const char *folder, const char *name, const json_t *version)
{
    json_t *present = describe_version(folder, name);
    const bool is_same = json_is_null(present) || json_equal(present, version);
    json_decref(present);
    return is_same;
}

static char *read_source(const char *folder, const char *name)
{
    return is_source(name) ? mf_read_plain_file(folder, name) : NULL;
}

static bool has_arrived(const char *folder, const char *name)
{
    const mf_path place = mf_join_path(folder, MF_UNFINISHED_FOLDER);
    char *staged = read_source(place.text, name), *present = read_source(folder, name);
    const bool was_copied = staged && present && strcmp(staged, present) == 0;
    free(staged);
    free(present);
    return was_copied || !mf_holds(place.text, name);
}

static bool check_nothing_is_lost(const char *folder, json_t *moved, mf_error *error)
{
    const char *name = NULL;
    json_t *version = NULL;
    json_object_foreach (moved, name, version)
        if (!is_as_planned(folder, name, version) && !has_arrived(folder, name))
            return mf_fail(error, "%s has changed since a new model began to take its place: move it",
                           mf_join_path(folder, name).text);
    return true;
}

static void spare_changed(const char *folder, json_t *removed)
{
    const char *name = NULL;
    json_t *version = NULL;
    void *next = NULL;
    json_object_foreach_safe (removed, next, name, version)
        if (!is_as_planned(folder, name, version))
            json_object_del(removed, name);
}

static bool for_each_name(json_t *names, bool (*act)(const char *folder, const char *name, mf_error *error),
                          const char *folder, mf_error *error)
{
    bool ok = true;
    for (void *entry = json_object_iter(names); ok && entry; entry = json_object_iter_next(names, entry))
        ok = act(folder, json_object_iter_key(entry), error);
    return ok;
}

bool mf_complete_replacement(const char *folder, mf_error *error)
{
    json_t *plan = mf_check_below(folder, PLAN, error) ? mf_read_json(folder, PLAN, error) : NULL;
    json_t *moved = json_object_get(plan, "move"), *removed = json_object_get(plan, "remove");
    bool ok = plan && for_each_name(moved, check_name, folder, error) &&
              for_each_name(removed, check_name, folder, error) &&
              check_nothing_is_lost(folder, moved, error);
    spare_changed(folder, removed);
    ok = ok && for_each_name(removed, mf_remove_holding, folder, error) &&
         for_each_name(moved, copy_source, folder, error) && for_each_name(moved, move_up, folder, error) &&
         mf_remove_holding(folder, MARK, error) && mf_remove_holding(folder, PLAN, error);
    json_decref(plan);
    return ok;
}

/* Format 1 kept the private part of a task's state with the rest. */
mf_path mf_predecessor(const char *folder, const char *name)
{
    return mf_join_path(folder,
                        strcmp(name, MF_PRIVATE_FILE) == 0 && !mf_holds(folder, name) ? MF_TASK_FILE : name);
}

bool mf_commit_replacement(const char *folder, json_t *new_files, const mf_script *script, mf_error *error)
{
    json_t *removed = mf_list_holdings(folder, script), *moved = json_object(), *text = NULL;
    const char *name = NULL;
    json_object_foreach (new_files, name, text) {
        json_object_del(removed, name);
        json_object_set_new(moved, name, describe_version(folder, name));
        mf_copy_permissions(mf_predecessor(folder, name).text,
                            mf_join_path(folder, staged_name(name).text).text);
    }
    json_object_foreach (removed, name, text)
        json_object_set_new(removed, name, describe_version(folder, name));
    json_t *plan = json_pack("{s:o, s:o}", "move", moved, "remove", removed);
    const bool ok = mf_write_json(folder, PLAN, plan, error) && mf_complete_replacement(folder, error);
    json_decref(plan);
    return ok;
}
