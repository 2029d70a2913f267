/* Calls a task's `read` with an mf.Source, and gathers the records that it emits. */
#include <lauxlib.h>

#include "base/terminal.h"
#include "data/task/calls.h"
#include "data/task/ids.h"
#include "data/task/lending.h"
#include "data/text/listing.h"
#include "data/text/text.h"
#include "moonfuse/files.h"
#include "script/metering.h"

/* A record costs a run of the model, which no budget counts. A reader may make one for each pair of entities.
 */
enum { RECORDS_FROM_NOTHING = 1000, RECORDS_PER_BYTE = 200 };

typedef struct {
    const mf_task *task;
    mf_lines *lines;
    mf_records *records;
    bool (*after_each)(void *context, mf_error *error);
    int64_t records_left; /* that the input so far allows */
    int unread_files;     /* a registry reference to their places by their names, or 0 */
} reading;

/* Counts the string on top of the stack as input that was read. */
static void count_input(lua_State *lua, reading *from)
{
    from->records_left += RECORDS_PER_BYTE * ((int64_t)lua_rawlen(lua, -1) + 1);
    from->records->hash = mf_hash(from->records->hash, mf_hash_text(lua_tostring(lua, -1)));
}

static int push_line(lua_State *lua, bool may_be_garbled)
{
    reading *from = mf_begin_errand(lua);
    mf_lines *lines = from->lines;
    mf_error error;
    const bool is_text = mf_read_line(lines, &error);
    mf_end_errand(lua, from, is_text || (may_be_garbled && lines->text), &error);
    if (!lines->text)
        return 0;
    mf_credit_line(lua, lines->size_bytes);
    lua_pushinteger(lua, lines->number);
    lua_pushlstring(lua, lines->text, lines->size_bytes);
    count_input(lua, from);
    if (is_text)
        return 2;
    lua_pushstring(lua, error.message);
    return 3;
}

static int next_line(lua_State *lua)
{
    return push_line(lua, false);
}

static int next_line_even_if_garbled(lua_State *lua)
{
    return push_line(lua, true);
}

/* Each file can be read only once, since input raises the script's limits. */
static int read_file(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1);
    reading *from = mf_lent_context(lua);
    luaL_argcheck(lua, mf_push_field(lua, from->unread_files, name) != LUA_TNIL, 1,
                  "expected one of the source's files that has not been read");
    from->lines->file_number = lua_tointeger(lua, -1);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, from->unread_files);
    lua_pushnil(lua);
    lua_setfield(lua, -2, name);
    mf_error error;
    mf_begin_errand(lua);
    const bool is_text = mf_push_raw_text(lua, mf_join_path(from->lines->name, name).text, &error);
    mf_end_errand(lua, from, true, &error);
    mf_credit_line(lua, is_text ? lua_rawlen(lua, -1) : 0);
    if (!is_text) {
        lua_pushnil(lua);
        lua_pushstring(lua, error.message);
        return 2;
    }
    from->records->hash = mf_hash(from->records->hash, mf_hash_text(name));
    count_input(lua, from);
    return 1;
}

static int report_bad_entry(lua_State *lua)
{
    mf_error fault, error;
    mf_fail(&fault, "%s", luaL_checkstring(lua, 1));
    mf_mask_controls(fault.message);
    mf_spend_for_printing(lua, lua_rawlen(lua, 1));
    mf_end_entry(lua);
    reading *from = mf_begin_errand(lua);
    mf_end_errand(lua, from, from->lines->after_bad_entry(from->lines->context, &fault, &error), &error);
    return 0;
}

static int emit_record(lua_State *lua)
{
    reading *from = mf_lent_context(lua);
    luaL_argcheck(lua, !lua_isnoneornil(lua, 1), 1, "expected a record");
    lua_settop(lua, 1);
    if (from->records_left-- <= 0)
        return luaL_error(lua,
                          "the task has made over %d records for each byte of %s; does a loop never end?",
                          RECORDS_PER_BYTE, from->lines->name);
    mf_end_entry(lua);
    if (!mf_is_chosen(from->task, lua))
        return 0;
    mf_add_record(lua, from->records);
    if (from->after_each) {
        mf_error error;
        mf_begin_errand(lua);
        mf_end_errand(lua, from, from->after_each(from->lines->context, &error), &error);
    }
    return 0;
}

/* Adds a function to the source on top of the stack. */
static void lend(lua_State *lua, int box, const char *name, lua_CFunction function)
{
    mf_push_lent(lua, box, function);
    lua_setfield(lua, -2, name);
}

static bool add_files(lua_State *lua, int box, reading *from, mf_error *error)
{
    if (!mf_push_listing(lua, from->lines->name, error))
        return false;
    from->lines->file_count = (int64_t)lua_rawlen(lua, -1);
    lua_newtable(lua);
    for (lua_Integer at = 1; at <= from->lines->file_count; at++) {
        lua_rawgeti(lua, -2, at);
        lua_pushinteger(lua, at);
        lua_rawset(lua, -3);
    }
    from->unread_files = luaL_ref(lua, LUA_REGISTRYINDEX);
    lua_setfield(lua, -2, "files");
    lend(lua, box, "read_file", read_file);
    return true;
}

static bool push_source(lua_State *lua, int box, reading *from, bool labelled, mf_error *error)
{
    const mf_lines *lines = from->lines;
    lua_newtable(lua);
    lua_pushstring(lua, lines->name);
    lua_setfield(lua, -2, "name");
    lua_pushboolean(lua, labelled);
    lua_setfield(lua, -2, "labelled");
    lua_pushboolean(lua, lines->typed);
    lua_setfield(lua, -2, "typed");
    lua_pushboolean(lua, lines->file != NULL);
    lua_setfield(lua, -2, "is_file");
    lend(lua, box, "lines", next_line);
    if (lines->after_bad_entry) {
        lend(lua, box, "report", report_bad_entry);
        lend(lua, box, "any_lines", next_line_even_if_garbled);
    }
    return !lines->is_folder || add_files(lua, box, from, error);
}

bool mf_read_records(const mf_task *task, mf_lines *lines, bool labelled, mf_records *records,
                     bool (*after_each)(void *context, mf_error *error), mf_error *error)
{
    lua_State *lua = task->script->lua;
    reading from = {task, lines, records, after_each, .records_left = RECORDS_FROM_NOTHING};
    void **box = mf_push_box(lua, &from);
    const int box_at = lua_gettop(lua);
    bool ok = push_source(lua, box_at, &from, labelled, error);
    mf_push_lent(lua, box_at, emit_record);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, task->settings);
    ok = ok && mf_call_task(task, "read", 3, 0, error) && mf_check_all_found(task, lines->name, error);
    *box = NULL;
    if (from.unread_files)
        luaL_unref(lua, LUA_REGISTRYINDEX, from.unread_files);
    lua_settop(lua, box_at - 1);
    return ok;
}

typedef struct {
    const mf_task *task;
    mf_records *records;
    mf_lines lines;
} labelled_file;

static bool read_labelled(void *context, mf_error *error)
{
    labelled_file *file = context;
    return mf_read_records(file->task, &file->lines, true, file->records, NULL, error);
}

static void close_labelled(void *file)
{
    mf_close_lines(&((labelled_file *)file)->lines);
}

bool mf_read_labelled(const mf_task *task, const char *path, mf_records *records, mf_error *error)
{
    labelled_file file = {task, .records = records};
    if (!mf_open_lines(&file.lines, path, error))
        return false;
    const bool ok = mf_call_and_release(read_labelled, close_labelled, &file, error);
    mf_report_notes(task->script->lua);
    return ok && (records->count > 0 || mf_fail(error, "%s has no examples%s", path,
                                                task->ids_are_left_out ? " but those of --dev-ids" : ""));
}
