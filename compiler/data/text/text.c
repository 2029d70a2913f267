/* What readers need and the sandbox lacks: JSON, CSV, tokens, and ways to complain about data. */
#include "data/text/text.h"

#include <csv.h>
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/terminal.h"
#include "data/text/json.h"
#include "data/text/python_json.h"
#include "data/text/tokenize.h"
#include "script/metering.h"

enum { NOTES_SHOWN = 3, STEPS_PER_PARSED_BYTE = 16 };
static const char notes_key[] = "moonfuse.notes";
static const char fault_key[] =
    "moonfuse.fault"; /* the last message of text.fail, which text.catch may catch */

static int fail(lua_State *lua)
{
    const char *where = luaL_checkstring(lua, 1), *cause = luaL_optstring(lua, 2, NULL);
    const char *message = cause ? lua_pushfstring(lua, "%s: %s", where, cause) : where;
    lua_pushstring(lua, message);
    lua_setfield(lua, LUA_REGISTRYINDEX, fault_key);
    return mf_lua_refuse(lua, message);
}

static int catch_fault(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    if (lua_pcall(lua, lua_gettop(lua) - 1, 0, 0) == LUA_OK)
        return 0;
    const bool is_fault =
        lua_getfield(lua, LUA_REGISTRYINDEX, fault_key) == LUA_TSTRING && lua_rawequal(lua, -1, -2);
    lua_pop(lua, 1);
    if (!is_fault)
        return lua_error(lua);
    mf_forget_refusal(lua);
    return 1;
}

static void print_note(mf_error *note)
{
    mf_mask_controls(note->message);
    fprintf(stderr, "%s\n", note->message);
}

static int note(lua_State *lua)
{
    const char *where = luaL_checkstring(lua, 1), *kind = luaL_checkstring(lua, 2);
    const char *detail = luaL_optstring(lua, 3, NULL);
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, notes_key);
    lua_getfield(lua, -1, kind);
    const lua_Integer count = lua_tointeger(lua, -1) + 1;
    lua_pushinteger(lua, count);
    lua_setfield(lua, -3, kind);
    mf_spend(lua, (int64_t)lua_rawlen(lua, 2));
    if (count <= NOTES_SHOWN) {
        mf_error line;
        mf_fail(&line, "%s: %s%s%.200s", where, kind, detail ? ": " : "", detail ? detail : "");
        mf_spend_for_printing(lua, strlen(line.message));
        print_note(&line);
    }
    return 0;
}

void mf_report_notes(lua_State *lua)
{
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, notes_key);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        if (lua_tointeger(lua, -1) > NOTES_SHOWN) {
            mf_error line;
            mf_fail(&line, "%lld in all: %s", lua_tointeger(lua, -1), lua_tostring(lua, -2));
            print_note(&line);
        }
    lua_pushnil(lua);
    lua_setfield(lua, LUA_REGISTRYINDEX, notes_key);
    lua_pop(lua, 1);
}

/* The first argument, paid for at a rate that covers all that can be made of it. */
static const char *check_text(lua_State *lua, size_t *size_bytes)
{
    const char *text = luaL_checklstring(lua, 1, size_bytes);
    mf_spend(lua, STEPS_PER_PARSED_BYTE * (int64_t)*size_bytes);
    return text;
}

/* Some modifier letters decompose into marks, and folding drops what may be ignored between two. */
static bool is_mark_or_nothing(int32_t code)
{
    const utf8proc_property_t *property = utf8proc_get_property(code);
    return property->ignorable ||
           (property->category >= UTF8PROC_CATEGORY_MN && property->category <= UTF8PROC_CATEGORY_ME) ||
           property->category == UTF8PROC_CATEGORY_LM;
}

/* Normalising sorts each run of combining marks, in a time that grows with the square of its length. */
static void spend_for_marks(lua_State *lua, const char *text, size_t size_bytes)
{
    int64_t run = 0;
    for (size_t at = 0; at < size_bytes;) {
        int32_t code = (unsigned char)text[at];
        const utf8proc_ssize_t width =
            code < 0x80
                ? 1
                : utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(size_bytes - at), &code);
        if (width <= 0)
            return;
        at += (size_t)width;
        const bool may_be_sorted = code >= 0x80 && is_mark_or_nothing(code);
        run = may_be_sorted ? run + 1 : 0;
        mf_spend(lua, 2 * run);
    }
}

static int from_json(lua_State *lua)
{
    size_t size_bytes = 0;
    const char *text = check_text(lua, &size_bytes);
    json_error_t problem;
    json_t *value = json_loadb(text, size_bytes, JSON_REJECT_DUPLICATES, &problem);
    if (!value) {
        mf_push_strict_json(lua, text, size_bytes);
        value = json_loadb(lua_tostring(lua, -1), lua_rawlen(lua, -1), JSON_REJECT_DUPLICATES, &problem);
    }
    if (!value) {
        lua_pushnil(lua);
        lua_pushfstring(lua, "%s (column %d)", problem.text, problem.column);
        lua_pushinteger(lua, problem.line);
        return 3;
    }
    mf_put_off_refusals(lua, true);
    mf_push_json(lua, value);
    mf_put_off_refusals(lua, false);
    json_decref(value);
    return 1;
}

/* Only follows brackets and strings. Whether the text is JSON is for from_json to say. */
static int scan_json(lua_State *lua)
{
    size_t size_bytes = 0;
    const char *line = luaL_checklstring(lua, 1, &size_bytes);
    const lua_Integer first = luaL_checkinteger(lua, 2);
    lua_Integer depth = luaL_checkinteger(lua, 3);
    luaL_argcheck(lua, first >= 1, 2, "positions count from 1");
    bool in_string = false;
    size_t at = (size_t)first - 1;
    for (bool closed = false; at < size_bytes && !closed; at++) {
        const char byte = line[at];
        if (byte == '"')
            in_string = !in_string;
        else if (in_string)
            at += byte == '\\' && at + 1 < size_bytes;
        else if (byte == '{' || byte == '[')
            depth++;
        else if (byte == '}' || byte == ']')
            closed = --depth <= 0;
    }
    mf_spend(lua, (int64_t)at - (first - 1));
    lua_pushinteger(lua, (lua_Integer)at);
    lua_pushinteger(lua, in_string ? 0 : depth);
    return 2;
}

static int append_json(const char *text, size_t size_bytes, void *buffer)
{
    luaL_addlstring(buffer, text, size_bytes);
    return 0;
}

static int to_json(lua_State *lua)
{
    luaL_checkany(lua, 1);
    mf_error error;
    mf_put_off_refusals(lua, true);
    json_t *value = mf_to_json(lua, 1, &error);
    luaL_Buffer buffer;
    luaL_buffinit(lua, &buffer);
    const bool ok =
        value && json_dump_callback(value, append_json, &buffer, MF_JSON_TIDY | JSON_ENCODE_ANY) == 0;
    json_decref(value);
    mf_put_off_refusals(lua, false);
    mf_spend(lua, 1); /* so that an overrun is blamed on this line */
    if (!ok)
        return luaL_error(lua, "%s", value ? "out of memory" : error.message);
    luaL_pushresult(&buffer);
    return 1;
}

static int ordered(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_checktype(lua, 2, LUA_TTABLE);
    lua_settop(lua, 2);
    lua_createtable(lua, 0, 1);
    lua_insert(lua, 2);
    lua_setfield(lua, 2, "keys");
    lua_setmetatable(lua, 1);
    return 1;
}

/* Pops a value onto the end of a list. */
static void append(lua_State *lua, int list)
{
    lua_rawseti(lua, list, (lua_Integer)lua_rawlen(lua, list) + 1);
}

static void append_field(void *field, size_t size_bytes, void *lua)
{
    lua_pushlstring(lua, field, size_bytes);
    append(lua, lua_gettop(lua) - 1);
}

static int is_never_space(unsigned char byte)
{
    (void)byte;
    return 0;
}

static int split_row(lua_State *lua)
{
    size_t size_bytes = 0;
    const char *row = check_text(lua, &size_bytes), *separator = luaL_checkstring(lua, 2);
    const bool keeps_spaces = lua_toboolean(lua, 3);
    lua_newtable(lua);
    mf_put_off_refusals(lua, true);
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser, (unsigned char)separator[0]);
    csv_set_space_func(&parser, keeps_spaces ? is_never_space : NULL);
    const char *problem = NULL;
    if (csv_parse(&parser, row, size_bytes, append_field, NULL, lua) != size_bytes)
        problem = "stray quote";
    else if (csv_fini(&parser, append_field, NULL, lua) != 0)
        problem = "open quote";
    csv_free(&parser);
    mf_put_off_refusals(lua, false);
    if (!problem)
        return 1;
    lua_pushnil(lua);
    lua_pushstring(lua, problem);
    return 2;
}

static void push_and_free(lua_State *lua, char *text, size_t size_bytes)
{
    mf_put_off_refusals(lua, true);
    lua_pushlstring(lua, text, size_bytes);
    mf_put_off_refusals(lua, false);
    free(text);
}

static int tokenize(lua_State *lua)
{
    size_t size_bytes = 0;
    const char *text = check_text(lua, &size_bytes);
    spend_for_marks(lua, text, size_bytes);
    luaL_argcheck(lua, mf_valid_utf8_bytes(text, size_bytes) == size_bytes, 1, "not UTF-8 text");
    enum { WORDS = 2, STARTS, ENDS };
    lua_settop(lua, 1);
    for (int list = WORDS; list <= ENDS; list++)
        lua_newtable(lua);
    for (mf_token token = {0}; mf_next_token(text, size_bytes, &token);) {
        char *word = mf_fold_word(text + token.start.byte, token.end.byte - token.start.byte);
        push_and_free(lua, word, word ? strlen(word) : 0);
        append(lua, WORDS);
        lua_pushinteger(lua, (lua_Integer)token.start.character);
        append(lua, STARTS);
        lua_pushinteger(lua, (lua_Integer)token.end.character);
        append(lua, ENDS);
    }
    return 3;
}

static int category(lua_State *lua)
{
    const lua_Integer code = luaL_checkinteger(lua, 1);
    luaL_argcheck(lua, code >= 0 && code <= 0x10FFFF, 1, "not a code point");
    lua_pushstring(lua, utf8proc_category_string((int32_t)code));
    return 1;
}

static int32_t lower_code(int32_t code, void *unused)
{
    (void)unused;
    return utf8proc_tolower(code);
}

static int push_mapped(lua_State *lua, utf8proc_option_t options, utf8proc_custom_func change)
{
    size_t size_bytes = 0;
    const char *text = check_text(lua, &size_bytes);
    if (options & UTF8PROC_DECOMPOSE)
        spend_for_marks(lua, text, size_bytes);
    uint8_t *mapped = NULL;
    const utf8proc_ssize_t made = utf8proc_map_custom((const uint8_t *)text, (utf8proc_ssize_t)size_bytes,
                                                      &mapped, options, change, NULL);
    luaL_argcheck(lua, made >= 0, 1, "not UTF-8 text");
    push_and_free(lua, (char *)mapped, (size_t)made);
    return 1;
}

static int decompose(lua_State *lua)
{
    return push_mapped(lua, UTF8PROC_DECOMPOSE, NULL);
}

static int lower(lua_State *lua)
{
    return push_mapped(lua, 0, lower_code);
}

static int open_text(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"fail", fail},         {"note", note},           {"from_json", from_json}, {"to_json", to_json},
        {"ordered", ordered},   {"split_row", split_row}, {"tokenize", tokenize},   {"scan_json", scan_json},
        {"category", category}, {"decompose", decompose}, {"lower", lower},         {"catch", catch_fault},
        {NULL, NULL},
    };
    luaL_newlib(lua, functions);
    return 1;
}

const luaL_Reg mf_text_modules[] = {{"moonfuse.text", open_text}, {NULL, NULL}};
