/* The functions of `string` and `utf8` whose work is more than what they allocate. They behave as Lua's do.
 */
#include <string.h>

#include "script/metering.h"
#include "script/patterns.h"
#include "script/sandbox.h"

/* The text and the pattern are the first two arguments. */
static void open_matcher(lua_State *lua, mf_matcher *matcher)
{
    size_t text_bytes = 0, pattern_bytes = 0;
    matcher->lua = lua;
    matcher->text = luaL_checklstring(lua, 1, &text_bytes);
    matcher->text_end = matcher->text + text_bytes;
    matcher->pattern = luaL_checklstring(lua, 2, &pattern_bytes);
    matcher->pattern_end = matcher->pattern + pattern_bytes;
}

static void take_anchor(mf_matcher *matcher)
{
    matcher->is_anchored = matcher->pattern[0] == '^';
    matcher->pattern += matcher->is_anchored;
}

/* The place that the third argument gives, or NULL if it is past the end. */
static const char *check_start(const mf_matcher *matcher)
{
    const lua_Integer size = matcher->text_end - matcher->text, given = luaL_optinteger(matcher->lua, 3, 1);
    const lua_Integer offset = given > 0 ? given - 1 : given == 0 || given < -size ? 0 : size + given;
    return offset <= size ? matcher->text + offset : NULL;
}

static bool search(mf_matcher *matcher, const char *start)
{
    take_anchor(matcher);
    return mf_find_match(matcher, start, NULL);
}

static bool is_plain(const mf_matcher *matcher)
{
    mf_spend(matcher->lua, (matcher->pattern_end - matcher->pattern) / MF_BYTES_PER_STEP);
    for (const char *part = matcher->pattern; part < matcher->pattern_end; part += strlen(part) + 1)
        if (strpbrk(part, "^$*+?.([%-"))
            return false;
    return true;
}

static bool search_plainly(mf_matcher *matcher, const char *start)
{
    enum { BYTES_PER_STEP = 4 }; /* a round figure: searching is slower than copying */
    const ptrdiff_t size_bytes = matcher->pattern_end - matcher->pattern;
    matcher->capture_count = 0;
    matcher->start = memmem(start, (size_t)(matcher->text_end - start), matcher->pattern, (size_t)size_bytes);
    matcher->end = matcher->start ? matcher->start + size_bytes : matcher->text_end;
    mf_spend(matcher->lua, (matcher->end - start) / BYTES_PER_STEP);
    return matcher->start != NULL;
}

static int push_failure(lua_State *lua)
{
    luaL_pushfail(lua);
    return 1;
}

static int find(lua_State *lua)
{
    mf_matcher matcher;
    open_matcher(lua, &matcher);
    const char *start = check_start(&matcher);
    if (!start || !(lua_toboolean(lua, 4) || is_plain(&matcher) ? search_plainly : search)(&matcher, start))
        return push_failure(lua);
    lua_pushinteger(lua, matcher.start - matcher.text + 1);
    lua_pushinteger(lua, matcher.end - matcher.text);
    return 2 + (matcher.capture_count ? mf_push_captures(&matcher) : 0);
}

static int match(lua_State *lua)
{
    mf_matcher matcher;
    open_matcher(lua, &matcher);
    const char *start = check_start(&matcher);
    return start && search(&matcher, start) ? mf_push_captures(&matcher) : push_failure(lua);
}

typedef struct {
    mf_matcher matcher;
    const char *start, *last_end;
} iteration;

static int next_match(lua_State *lua)
{
    iteration *state = lua_touserdata(lua, lua_upvalueindex(3));
    mf_matcher *matcher = &state->matcher;
    matcher->lua = lua;
    if (!state->start || !mf_find_match(matcher, state->start, state->last_end))
        return 0;
    state->start = state->last_end = matcher->end;
    return mf_push_captures(matcher);
}

static int gmatch(lua_State *lua)
{
    iteration first = {0};
    open_matcher(lua, &first.matcher);
    first.start = check_start(&first.matcher);
    lua_settop(lua, 2); /* as upvalues, which keeps the two strings */
    *(iteration *)lua_newuserdatauv(lua, sizeof first, 0) = first;
    lua_pushcclosure(lua, next_match, 3);
    return 1;
}

enum { REPLACEMENT = 3 };

static void add_whole_match(const mf_matcher *matcher, luaL_Buffer *result)
{
    luaL_addlstring(result, matcher->start, (size_t)(matcher->end - matcher->start));
}

static void add_template(const mf_matcher *matcher, luaL_Buffer *result)
{
    size_t size_bytes = 0;
    const char *rest = lua_tolstring(matcher->lua, REPLACEMENT, &size_bytes), *end = rest + size_bytes;
    for (const char *sign; (sign = memchr(rest, '%', (size_t)(end - rest))); rest = sign + 2) {
        mf_spend(matcher->lua, 4);
        luaL_addlstring(result, rest, (size_t)(sign - rest));
        if (sign[1] == '%') {
            luaL_addchar(result, '%');
        } else if (sign[1] == '0') {
            add_whole_match(matcher, result);
        } else if (sign[1] >= '1' && sign[1] <= '9') {
            mf_push_capture(matcher, sign[1] - '1');
            luaL_addvalue(result);
        } else {
            luaL_error(matcher->lua, "invalid use of '%%' in replacement string");
        }
    }
    luaL_addlstring(result, rest, (size_t)(end - rest));
}

/* Adds what the function or table gives for the match. False if that leaves it as it was. */
static bool add_answer(const mf_matcher *matcher, luaL_Buffer *result)
{
    lua_State *lua = matcher->lua;
    mf_spend(lua, 8);
    if (lua_istable(lua, REPLACEMENT)) {
        mf_push_capture(matcher, 0);
        lua_gettable(lua, REPLACEMENT);
    } else {
        lua_pushvalue(lua, REPLACEMENT);
        lua_call(lua, mf_push_captures(matcher), 1);
    }
    if (!lua_toboolean(lua, -1)) {
        lua_pop(lua, 1);
        add_whole_match(matcher, result);
        return false;
    }
    if (!lua_isstring(lua, -1))
        luaL_error(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
    luaL_addvalue(result);
    return true;
}

static int gsub(lua_State *lua)
{
    mf_matcher matcher;
    open_matcher(lua, &matcher);
    const lua_Integer most = luaL_optinteger(lua, 4, matcher.text_end - matcher.text + 1);
    const bool is_template = lua_isstring(lua, REPLACEMENT);
    luaL_argexpected(lua, is_template || lua_istable(lua, REPLACEMENT) || lua_isfunction(lua, REPLACEMENT),
                     REPLACEMENT, "string/function/table");
    take_anchor(&matcher);
    luaL_Buffer result;
    luaL_buffinit(lua, &result);
    const char *copied = matcher.text;
    lua_Integer count = 0;
    bool is_changed = false;
    for (; count < most && !(count && matcher.is_anchored) &&
           mf_find_match(&matcher, copied, count ? copied : NULL);
         count++) {
        luaL_addlstring(&result, copied, (size_t)(matcher.start - copied));
        if (is_template)
            add_template(&matcher, &result);
        is_changed |= is_template || add_answer(&matcher, &result);
        copied = matcher.end;
    }
    if (is_changed) {
        luaL_addlstring(&result, copied, (size_t)(matcher.text_end - copied));
        luaL_pushresult(&result);
    } else {
        lua_pushvalue(lua, 1);
    }
    lua_pushinteger(lua, count);
    return 2;
}

/* Lua's own string.rep loops once for each copy, even of an empty string, which allocates nothing. */
static int repeat(lua_State *lua)
{
    size_t text_bytes = 0, separator_bytes = 0;
    luaL_checklstring(lua, 1, &text_bytes);
    const lua_Integer copies = luaL_checkinteger(lua, 2);
    luaL_optlstring(lua, 3, "", &separator_bytes);
    if (copies <= 0 || text_bytes + separator_bytes == 0) {
        lua_pushliteral(lua, "");
        return 1;
    }
    if ((double)copies * (double)(text_bytes + separator_bytes) > 0x1p20)
        mf_note_line(lua);
    mf_call_original(lua);
    mf_spend(lua, copies / 2);
    return 1;
}

static int spend_for_results(lua_State *lua)
{
    const int count = mf_call_original(lua);
    mf_spend(lua, count);
    return count;
}

/* The format is read whole, and the data only as far as the results go. */
static int unpack(lua_State *lua)
{
    mf_spend(lua, lua_type(lua, 1) == LUA_TSTRING ? (int64_t)lua_rawlen(lua, 1) : 0);
    return spend_for_results(lua);
}

/* An argument that gives a place, from 1. It is kept within the string. */
static lua_Integer place_in(lua_State *lua, int index, lua_Integer otherwise)
{
    const lua_Integer size = (lua_Integer)lua_rawlen(lua, 1), given = luaL_optinteger(lua, index, otherwise);
    return given > size ? size : given >= 0 ? given : given < -size ? 0 : size + given + 1;
}

static int utf8_length(lua_State *lua)
{
    const lua_Integer size_bytes = place_in(lua, 3, -1) - place_in(lua, 2, 1);
    mf_spend(lua, size_bytes > 0 ? size_bytes / 2 : 0);
    return mf_call_original(lua);
}

static int utf8_offset(lua_State *lua)
{
    const bool goes_back = luaL_checkinteger(lua, 2) < 0;
    const lua_Integer from = place_in(lua, 3, goes_back ? -1 : 1);
    mf_call_original(lua);
    const lua_Integer to = place_in(lua, -1, goes_back ? 1 : -1);
    mf_spend(lua, (to > from ? to - from : from - to) / 2);
    return 1;
}

void mf_meter_strings(lua_State *lua)
{
    static const luaL_Reg strings[] = {
        {"find", find},
        {"match", match},
        {"gmatch", gmatch},
        {"gsub", gsub},
        {"rep", repeat},
        {"byte", spend_for_results},
        {"unpack", unpack},
        {"format", mf_spend_for_arguments},
        {"pack", mf_spend_for_arguments},
        {"packsize", mf_spend_for_arguments},
        {NULL, NULL},
    };
    static const luaL_Reg characters[] = {
        {"len", utf8_length}, {"offset", utf8_offset}, {"codepoint", spend_for_results}, {NULL, NULL}};
    mf_replace_functions(lua, "string", strings);
    mf_replace_functions(lua, "utf8", characters);
}
