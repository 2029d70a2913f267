#include "fuzz/targets.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "data/pretrained/reply.h"
#include "data/pretrained/shards.h"
#include "data/task/ids.h"
#include "data/text/text.h"
#include "moonfuse/files.h"

lua_Hook watch_lines;

typedef struct {
    const char *target, *bytes;
    size_t size_bytes;
    int descriptor;
    char path[32];
} input;

/* A first line that starts with "{" gets its length put before it, which blind changes would never get right.
 */
static bool parse_tensors(const input *given, mf_error *error)
{
    const char *end = memchr(given->bytes, '\n', given->size_bytes);
    if (end && given->bytes[0] == '{') {
        const uint64_t header_bytes = (uint64_t)(end + 1 - given->bytes);
        if (pwrite(given->descriptor, &header_bytes, sizeof header_bytes, 0) < 0 ||
            pwrite(given->descriptor, given->bytes, given->size_bytes, sizeof header_bytes) < 0)
            abort();
    }
    mf_tensors tensors = {0};
    const bool ok = mf_read_tensors(&tensors, given->path, error);
    mf_free_tensors(&tensors);
    return ok;
}

static bool parse_vectors(const input *given, mf_error *error)
{
    mf_vectors vectors = {.path = given->path, .spare_limit = 2};
    json_t *wanted = json_pack("{s:b, s:b}", "tea", true, "cup", true);
    const bool ok = mf_read_vectors(&vectors, wanted, error);
    json_decref(wanted);
    mf_free_vectors(&vectors);
    return ok;
}

static bool parse_index(const input *given, mf_error *error)
{
    json_t *shards = mf_list_shards(given->path, error);
    const bool ok = shards != NULL;
    json_decref(shards);
    return ok;
}

static bool parse_reply(const input *given, mf_error *error)
{
    mf_reply reply = {0};
    for (size_t at = 0, size_bytes = 0; at < given->size_bytes; at += size_bytes) {
        const char *end = memchr(given->bytes + at, '\n', given->size_bytes - at);
        size_bytes = (end ? (size_t)(end + 1 - given->bytes) : given->size_bytes) - at;
        mf_take_header(&reply, given->bytes + at, size_bytes);
    }
    if (strpbrk(reply.commit, "/.") || reply.size_bytes < 0 || reply.wait_seconds < 0)
        abort();
    return reply.commit[0] || mf_fail(error, "it names no commit");
}

static bool load(mf_script *script, const char *path, const char *value, mf_error *error)
{
    const mf_definition given = {"given", value};
    return mf_load_script(
        script,
        &(mf_script_request){path, "graphs", &given, .definition_count = 1, .modules = mf_text_modules},
        error);
}

static bool parse_equations(const input *given, mf_error *error)
{
    char *text = mf_read_file(given->path, NULL, error);
    mf_script script = {0};
    const bool ok = text && load(&script, "tests/fuzz/einsum.lua", text, error);
    mf_close_script(&script);
    free(text);
    return ok;
}

/* Loading takes far longer than parsing, but what a task is given lasts as long as its script. */
static mf_script *script_for(const char *target, mf_error *error)
{
    enum { MOST_USES = 500 };
    static mf_script script;
    static char loaded[32];
    static int uses;
    if (strcmp(loaded, target) == 0 && ++uses < MOST_USES)
        return &script;
    mf_close_script(&script);
    if (!load(&script, "tests/fuzz/tasks.lua", target, error))
        abort();
    lua_sethook(script.lua, watch_lines, LUA_MASKLINE, 0);
    snprintf(loaded, sizeof loaded, "%s", target);
    uses = 0;
    return &script;
}

static bool prepare(const mf_task *task, const mf_records *records, mf_error *error)
{
    mf_preparation preparation = {0};
    const bool ok = mf_prepare_task(task, records, &preparation, error);
    json_decref(preparation.result);
    return ok;
}

static bool go_on(void *context, const mf_error *fault, mf_error *error)
{
    (void)context, (void)fault, (void)error;
    return true;
}

static bool read_as(const mf_task *task, const char *path, bool labelled, mf_error *error)
{
    mf_lines lines;
    if (!mf_open_lines(&lines, path, error))
        return false;
    lines.after_bad_entry = labelled ? NULL : go_on;
    mf_records records = {0};
    const bool ok = mf_read_records(task, &lines, labelled, &records, NULL, error) &&
                    (!labelled || records.count == 0 || prepare(task, &records, error));
    mf_clear_records(task, &records);
    mf_close_lines(&lines);
    return ok;
}

static bool is_lua_error(const input *given, const mf_error *error)
{
    static const char *const signs[] = {"attempt to",       "bad argument",      "stack overflow",
                                        "no integer repr",  "table index is",    "bad 'for' limit",
                                        "invalid value",    "invalid UTF-8 cod", "invalid order",
                                        "malformed patter", "not enough memory", "moonfuse/"};
    for (int at = 0; at < MF_LENGTH(signs); at++)
        if (strstr(error->message, signs[at]) &&
            !memmem(given->bytes, given->size_bytes, signs[at], strlen(signs[at])))
            return true;
    return false;
}

/* As `predict` reads it, and then as `train` does. */
static bool parse_corpus(const input *given, mf_error *error)
{
    mf_task task;
    if (!mf_open_task(&task, script_for(given->target, error), NULL, NULL, NULL, error))
        return false;
    return (read_as(&task, given->path, false, error) || !is_lua_error(given, error)) &&
           read_as(&task, given->path, true, error);
}

/* As --ids, and then as each of the files that tasks.lua knows. */
static bool parse_list(const input *given, mf_error *error)
{
    mf_task task;
    return mf_open_task(&task, script_for(given->target, error), NULL, given->path, NULL, error) &&
           (mf_choose_ids(&task, given->path, error) || !is_lua_error(given, error)) &&
           prepare(&task, &(mf_records){0}, error);
}

verdict parse_as(const char *target, const char *bytes, size_t size_bytes, mf_error *error)
{
    input given = {target, bytes, size_bytes, .descriptor = memfd_create("input", MFD_CLOEXEC)};
    if (write(given.descriptor, bytes, size_bytes) != (ssize_t)size_bytes)
        abort();
    snprintf(given.path, sizeof given.path, "/dev/fd/%d", given.descriptor);
    const bool ok = (strcmp(target, "tensors") == 0   ? parse_tensors
                     : strcmp(target, "vectors") == 0 ? parse_vectors
                     : strcmp(target, "einsum") == 0  ? parse_equations
                     : strcmp(target, "shards") == 0  ? parse_index
                     : strcmp(target, "reply") == 0   ? parse_reply
                     : strcmp(target, "lists") == 0   ? parse_list
                     : strcmp(target, "encoder") == 0 ? parse_list
                     : strcmp(target, "decoder") == 0 ? parse_list
                                                      : parse_corpus)(&given, error);
    close(given.descriptor);
    return ok ? ACCEPTED : is_lua_error(&given, error) ? BROKE : REFUSED;
}
