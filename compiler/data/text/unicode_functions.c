/* Tokens, categories, normal forms and letter case, from utf8proc. */
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/pool.h"
#include "data/text/functions.h"
#include "data/text/tokenize.h"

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
    const char *text = mf_check_text(lua, &size_bytes);
    spend_for_marks(lua, text, size_bytes);
    luaL_argcheck(lua, mf_valid_utf8_bytes(text, size_bytes) == size_bytes, 1, "not UTF-8 text");
    enum { WORDS = 2, STARTS, ENDS };
    lua_settop(lua, 1);
    for (int list = WORDS; list <= ENDS; list++)
        lua_newtable(lua);
    for (mf_token token = {0}; mf_next_token(text, size_bytes, &token);) {
        char *word = mf_fold_word(text + token.start.byte, token.end.byte - token.start.byte);
        push_and_free(lua, word, word ? strlen(word) : 0);
        mf_append_to_list(lua, WORDS);
        lua_pushinteger(lua, (lua_Integer)token.start.character);
        mf_append_to_list(lua, STARTS);
        lua_pushinteger(lua, (lua_Integer)token.end.character);
        mf_append_to_list(lua, ENDS);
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
    const char *text = mf_check_text(lua, &size_bytes);
    if (options & (UTF8PROC_DECOMPOSE | UTF8PROC_COMPOSE))
        spend_for_marks(lua, text, size_bytes);
    uint8_t *mapped = NULL;
    utf8proc_ssize_t made = 0;
    while ((made = utf8proc_map_custom((const uint8_t *)text, (utf8proc_ssize_t)size_bytes, &mapped, options,
                                       change, NULL)) == UTF8PROC_ERROR_NOMEM)
        mf_find_more_memory();
    luaL_argcheck(lua, made >= 0, 1, "not UTF-8 text");
    push_and_free(lua, (char *)mapped, (size_t)made);
    return 1;
}

static int decompose(lua_State *lua)
{
    return push_mapped(lua, UTF8PROC_DECOMPOSE, NULL);
}

static int compose(lua_State *lua)
{
    return push_mapped(lua, UTF8PROC_COMPOSE | UTF8PROC_STABLE, NULL);
}

static int lower(lua_State *lua)
{
    return push_mapped(lua, 0, lower_code);
}

const luaL_Reg mf_unicode_functions[] = {{"tokenize", tokenize},   {"category", category},
                                         {"decompose", decompose}, {"compose", compose},
                                         {"lower", lower},         {NULL, NULL}};
