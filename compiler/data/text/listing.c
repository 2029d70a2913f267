#include "data/text/listing.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "data/text/lines.h"
#include "data/text/tokenize.h"
#include "moonfuse/files.h"
#include "script/budget.h"

enum {
    MOST_ENTRIES = 2000000
}; /* a round figure, so that naming a whole disk by mistake does not fill memory */

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* A link that leads nowhere is listed, so that reading it says so. */
static bool list_entry(lua_State *lua, FTS *walk, FTSENT *entry, size_t folder_bytes, mf_error *error)
{
    if (entry->fts_level > 0 && entry->fts_name[0] == '.')
        return fts_set(walk, entry, FTS_SKIP) == 0;
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
        return mf_fail(error, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
    if (entry->fts_info != FTS_F && entry->fts_info != FTS_SLNONE)
        return true;
    const char *name = entry->fts_path + folder_bytes;
    if (mf_valid_utf8_bytes(name, strlen(name)) != strlen(name))
        return mf_fail(error, "%s: the file's name is not UTF-8; rename it", entry->fts_path);
    lua_pushstring(lua, name + strspn(name, "/"));
    lua_rawseti(lua, -2, (lua_Integer)lua_rawlen(lua, -2) + 1);
    return true;
}

bool mf_push_listing(lua_State *lua, const char *folder, mf_error *error)
{
    mf_path root = mf_join_path("", folder);
    FTS *walk = fts_open((char *[]){root.text, NULL}, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
    if (!walk)
        return mf_fail(error, "%s: %s", folder, strerror(errno));
    lua_newtable(lua);
    bool ok = true;
    int count = 0;
    for (FTSENT *entry = NULL; ok && (entry = fts_read(walk));)
        ok = ++count <= MOST_ENTRIES
                 ? list_entry(lua, walk, entry, strlen(root.text), error)
                 : mf_fail(error, "%s holds more than the limit of %d files", folder, MOST_ENTRIES);
    fts_close(walk);
    return ok;
}

bool mf_push_raw_text(lua_State *lua, const char *path, mf_error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > MF_MAX_LINE_BYTES)
        return mf_fail(error, "%s: the file is larger than the limit of %d MiB", path,
                       MF_MAX_LINE_BYTES >> 20);
    size_t size_bytes = 0;
    char *text = mf_read_file(path, &size_bytes, error);
    if (!text)
        return false;
    const size_t valid_bytes = mf_valid_utf8_bytes(text, size_bytes);
    if (valid_bytes == size_bytes) {
        mf_put_off_refusals(lua, true);
        lua_pushlstring(lua, text, size_bytes);
        mf_put_off_refusals(lua, false);
    } else {
        mf_fail(error, "%s: this is not UTF-8 text (byte %zu of the file is 0x%02X); save it as UTF-8 text",
                path, valid_bytes + 1, (unsigned char)text[valid_bytes]);
    }
    free(text);
    return valid_bytes == size_bytes;
}
