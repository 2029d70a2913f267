/* Loads the script, and the modules that it requires from the library or from beside it. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "moonfuse/files.h"
#include "script/errors.h"
#include "script/sandbox.h"

enum { STEPS_PER_SEARCH = 10000 }; /* a round figure for its system calls */

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static mf_source_file read_source(lua_State *lua, const char *path)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    mf_source_file source = {0};
    struct stat status;
    if (stat(path, &status) == 0) /* its text is kept whole, and in lines */
        mf_charge_memory(lua, 2 * (size_t)status.st_size);
    char *text = mf_read_file(path, &source.size_bytes, &sandbox->error);
    if (!text)
        mf_raise(lua, sandbox->error.message);
    const bool is_text = strlen(text) == source.size_bytes;
    source.text = is_text ? mf_duplicate(&sandbox->script->pool, text, source.size_bytes + 1) : NULL;
    free(text);
    if (!is_text)
        mf_raise(lua, lua_pushfstring(lua, "%s is not a Lua script in UTF-8 text", path));
    return source;
}

/* What Lua's own loader skips: a byte-order mark, and a "#!" line apart from its end. */
static const char *skip_preamble(const char *text)
{
    if (starts_with(text, "\xEF\xBB\xBF"))
        text += 3;
    return text[0] == '#' ? text + strcspn(text, "\r\n") : text;
}

/* Counts lines as Lua does: each of CR, LF, CR LF and LF CR ends one. */
static void split_lines(lua_State *lua, const char *text, mf_chunk *chunk)
{
    mf_pool *pool = &mf_sandbox_of(lua)->script->pool;
    char *line = mf_format(pool, "%s", text);
    for (;;) {
        mf_charge_memory(lua, 4 * sizeof line); /* the pool keeps each size that the list has had */
        MF_PUSH(pool, chunk->lines, line);
        char *end = line + strcspn(line, "\r\n");
        if (!*end)
            return;
        line = end + 1 + (end[1] == (*end == '\r' ? '\n' : '\r'));
        *end = '\0';
    }
}

/* Lua shortens a long name in its messages, and an empty chunk shows how. */
static void find_prefix(lua_State *lua, const char *name, mf_chunk *chunk)
{
    lua_Debug info;
    if (luaL_loadbufferx(lua, "", 0, name, "t") != LUA_OK)
        lua_error(lua);
    lua_getinfo(lua, ">S", &info);
    memcpy(chunk->prefix, info.short_src, sizeof chunk->prefix);
}

static void push_chunk(lua_State *lua, mf_chunk chunk, const char *name, const char *text)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    find_prefix(lua, name, &chunk);
    MF_PUSH(&sandbox->script->pool, sandbox->chunks, chunk);
    if (luaL_loadbufferx(lua, text, strlen(text), name, "t") != LUA_OK)
        lua_error(lua);
}

static void push_library_file(lua_State *lua, const char *relative)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    const mf_source_file source = read_source(lua, mf_join_path(sandbox->library, relative).text);
    push_chunk(lua, (mf_chunk){0}, mf_format(&sandbox->script->pool, "=%s", relative), source.text);
}

/* A stored script lies in a subfolder of the model folder. That subfolder may itself be a link, so the model
 * folder is found by cutting the path and not through "..". A stage of a stored pipeline may be a shipped
 * graph, which needs no check. */
static void check_stays_in_model(lua_State *lua, const char *path)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (!sandbox->script->is_stored || strcmp(sandbox->folder, mf_join_path(sandbox->library, "").text) == 0)
        return;
    mf_path graph_folder = mf_join_path(sandbox->folder, "");
    if (!mf_check_inside(dirname(graph_folder.text), path, &sandbox->error))
        mf_raise(lua, sandbox->error.message);
}

static void push_user_file(lua_State *lua, const char *relative)
{
    mf_script *script = mf_sandbox_of(lua)->script;
    MF_EACH (mf_source_file, loaded, script->sources)
        if (strcmp(loaded->path, relative) == 0)
            luaL_error(lua, "%s is required while it is still loading, or under a second name", relative);
    mf_chunk chunk = {.path = mf_format(&script->pool, "%s%s", script->sandbox->folder, relative)};
    check_stays_in_model(lua, chunk.path);
    mf_source_file source = read_source(lua, chunk.path);
    source.path = mf_format(&script->pool, "%s", relative);
    MF_PUSH(&script->pool, script->sources, source);
    split_lines(lua, skip_preamble(source.text), &chunk);
    push_chunk(lua, chunk, mf_format(&script->pool, "@%s", chunk.path), skip_preamble(source.text));
}

void mf_push_script(lua_State *lua, const char *path)
{
    push_user_file(lua, path + strlen(mf_sandbox_of(lua)->folder));
}

/* No part between dots or slashes may be empty, which rules out ".." and absolute paths. */
static bool stays_below(const char *name)
{
    bool in_part = false;
    for (; *name; name++) {
        const bool separator = *name == '.' || *name == '/';
        if (separator && !in_part)
            return false;
        in_part = !separator;
    }
    return in_part;
}

int mf_search_module(lua_State *lua)
{
    const mf_sandbox *sandbox = mf_sandbox_of(lua);
    const char *name = luaL_checkstring(lua, 1);
    mf_spend(lua, STEPS_PER_SEARCH + (int64_t)strlen(name));
    if (!stays_below(name))
        return luaL_error(lua, "require \"%s\": a module must lie beside the script or below it", name);
    const char *stem = luaL_gsub(lua, name, ".", "/");
    const char *files[] = {lua_pushfstring(lua, "%s.lua", stem), lua_pushfstring(lua, "%s/init.lua", stem)};
    const bool in_library = strcmp(stem, "moonfuse") == 0 || starts_with(stem, "moonfuse/");
    for (int at = 0; at < MF_LENGTH(files); at++) {
        if (in_library && mf_exists(mf_join_path(sandbox->library, files[at]).text)) {
            push_library_file(lua, files[at]);
            return 1;
        }
        if (!in_library && mf_exists(lua_pushfstring(lua, "%s%s", sandbox->folder, files[at]))) {
            push_user_file(lua, files[at]);
            return 1;
        }
    }
    if (in_library)
        return luaL_error(lua, "require \"%s\": the library in %s has no such module", name,
                          sandbox->library);
    return luaL_error(lua, "require \"%s\": there is no %s%s, and only Lua files beside the script can load",
                      name, sandbox->folder, files[0]);
}
