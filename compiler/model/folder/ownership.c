#include "model/folder/ownership.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "model/folder/folder.h"

static bool lists(const char *folder, const char *record_name, const char *name)
{
    json_t *record = mf_peek_json(folder, record_name);
    const bool is_listed = json_object_get(record, name);
    json_decref(record);
    return is_listed;
}

bool mf_was_generated(const char *folder, const char *name)
{
    return lists(folder, MF_GENERATED_FILE, name) || lists(folder, MF_GENERATING_FILE, name);
}

bool mf_file_starts_with(const char *path, const char *start)
{
    FILE *file = fopen(path, "rbe");
    while (file && *start && getc(file) == (unsigned char)*start)
        start++;
    if (file)
        fclose(file);
    return file && !*start;
}

bool mf_file_has_metadata(const char *path, const char *key)
{
    mf_tensors header = {0};
    mf_error unread;
    const bool found = mf_read_metadata(&header, path, &unread) && mf_get_metadata(&header, key);
    mf_free_tensors(&header);
    return found;
}

static mf_path parent_of(const char *path)
{
    mf_path copy = mf_join_path("", path);
    return mf_join_path("", dirname(copy.text));
}

bool mf_is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return second && stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool mf_check_not_input(const char *path, const mf_inputs *inputs, const mf_script *script, mf_error *error)
{
    bool is_read = false;
    for (int at = 0; at < MF_LENGTH(inputs->data); at++)
        is_read |= mf_is_same_file(path, inputs->data[at]) ||
                   mf_is_same_file(parent_of(path).text, inputs->data[at]);
    for (int at = 0; at < MF_LENGTH(inputs->operands); at++)
        is_read |= mf_is_same_file(path, inputs->operands[at]);
    MF_EACH (const mf_source_file, source, script->sources)
        is_read |= mf_is_same_file(path, mf_join_path(parent_of(script->path).text, source->path).text);
    return !is_read ||
           mf_fail(error, "%s is an input of this command, and would be replaced: write elsewhere", path);
}

bool mf_check_below(const char *folder, const char *name, mf_error *error)
{
    mf_path parts = mf_join_path("", name), path = mf_join_path("", folder);
    char *rest = parts.text;
    for (const char *part = NULL; (part = strsep(&rest, "/"));) {
        if (!*part || strcmp(part, "..") == 0)
            return mf_fail(error, "\"%s\" is not a path inside %s", name, folder);
        path = mf_join_path(path.text, part);
        if (mf_is_link(path.text))
            return mf_fail(error,
                           "%s is a link, which Moonfuse neither follows nor replaces when it writes: remove "
                           "it, or write elsewhere",
                           path.text);
    }
    return true;
}

bool mf_is_entry_name(const char *name)
{
    static const char *const names[] = {
        MF_MANIFEST_FILE,   MF_GRAPH_FOLDER, MF_TASK_FILE,   MF_PRIVATE_FILE, MF_WEIGHTS_FILE,
        MF_CHECKPOINT_FILE, MF_METRICS_FILE, MF_REPORT_FILE, MF_FAILURE_FILE, MF_UNFINISHED_FOLDER};
    for (int at = 0; at < MF_LENGTH(names); at++)
        if (strcmp(name, names[at]) == 0)
            return true;
    return false;
}

/* With every link resolved in the part of it that exists. */
static mf_path absolute_path(const char *path)
{
    mf_path resolved, copy = mf_join_path("", path);
    if (realpath(path, resolved.text))
        return resolved;
    const mf_path parent = parent_of(path);
    return strcmp(parent.text, path) == 0
               ? copy
               : mf_join_path(absolute_path(parent.text).text, basename(copy.text));
}

/* Nothing reads a model's report but people, so a report that was asked for by name may replace it. */
bool mf_check_not_entry(const char *path, mf_error *error)
{
    mf_path folder = absolute_path(path);
    for (char *slash = NULL; (slash = strrchr(folder.text, '/'));) {
        *slash = '\0';
        if (mf_is_entry_name(slash + 1) && strcmp(slash + 1, MF_REPORT_FILE) != 0 &&
            mf_peek_format(folder.text))
            return mf_fail(error, "%s belongs to the model in %s: write elsewhere", path, folder.text);
    }
    return true;
}

bool mf_check_result_file(const char *path, mf_stamp *is_stamped, const mf_inputs *inputs,
                          const mf_script *script, mf_error *error)
{
    struct stat status;
    if (mf_is_stream(path))
        return true;
    if (!mf_check_not_entry(path, error))
        return false;
    if (lstat(path, &status) != 0)
        return true;
    if (!mf_check_not_input(path, inputs, script, error))
        return false;
    if (!S_ISREG(status.st_mode))
        return mf_fail(error, "%s is a %s: name a file", path,
                       S_ISLNK(status.st_mode) ? "link" : "folder or a device");
    return status.st_size == 0 || is_stamped(path) ||
           mf_fail(error, "%s exists, and this verb did not write it: remove it, or write elsewhere", path);
}
