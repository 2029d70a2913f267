#include "model/folder/records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

json_t *mf_describe_hash(uint64_t hash)
{
    return json_sprintf("%0*" PRIx64, MF_HASH_DIGITS, hash);
}

const char *mf_json_text(const json_t *value, size_t flags, mf_pool *pool)
{
    char *text = json_dumps(value, flags | JSON_ENCODE_ANY);
    const char *line = mf_format(pool, "%s\n", text);
    free(text);
    return line;
}

bool mf_write_json(const char *folder, const char *name, const json_t *value, mf_error *error)
{
    mf_pool pool = {0};
    const char *text = mf_json_text(value, JSON_INDENT(2), &pool);
    const bool ok = mf_write_file(mf_join_path(folder, name).text, text, strlen(text), error);
    mf_free_pool(&pool);
    return ok;
}

bool mf_check_same_members(const json_t *saved, json_t *now, mf_error *error)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (now, key, value) {
        const json_t *before = json_object_get(saved, key);
        if (json_equal(before, value))
            continue;
        char *was = json_dumps(before, JSON_ENCODE_ANY), *is = json_dumps(value, JSON_ENCODE_ANY);
        mf_fail(error, "%s was %s, and is now %s", key, was ? was : "not set", is);
        free(was);
        free(is);
        return false;
    }
    return true;
}
