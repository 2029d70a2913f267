/* Cuts text into sentences, and into the matches of a regular expression. ICU does both. */
#include <unicode/ubrk.h>
#include <unicode/uregex.h>
#include <unicode/utext.h>

#include "data/text/functions.h"
#include "data/text/tokenize.h"

/* ICU calls back once in this many of its matcher's steps. A long run of letters needs a deep stack. */
enum { STEPS_PER_CALLBACK = 10000, MOST_STACK_BYTES = 1 << 30 };

static const char *check_utf8(lua_State *lua, size_t *size_bytes)
{
    const char *text = mf_check_text(lua, size_bytes);
    luaL_argcheck(lua, *size_bytes <= INT32_MAX && mf_valid_utf8_bytes(text, *size_bytes) == *size_bytes, 1,
                  "not UTF-8 text");
    return text;
}

static void append_integer(lua_State *lua, int list, int64_t value)
{
    lua_pushinteger(lua, value);
    mf_append_to_list(lua, list);
}

/* Ends the time in which ICU held memory that an error would have leaked. */
static void finish(lua_State *lua, UErrorCode status)
{
    mf_put_off_refusals(lua, false);
    mf_check_budget(lua);
    if (U_FAILURE(status))
        luaL_error(lua, "the text cannot be split: %s", u_errorName(status));
}

static int sentence_ends(lua_State *lua)
{
    enum { ENDS = 2 };
    size_t size_bytes = 0;
    const char *bytes = check_utf8(lua, &size_bytes);
    lua_settop(lua, 1);
    lua_newtable(lua);
    mf_put_off_refusals(lua, true);
    UErrorCode status = U_ZERO_ERROR;
    UText *text = utext_openUTF8(NULL, bytes, (int64_t)size_bytes, &status);
    UBreakIterator *breaks = ubrk_open(UBRK_SENTENCE, "", NULL, 0, &status); /* no language's own rules */
    if (U_SUCCESS(status))
        ubrk_setUText(breaks, text, &status);
    for (int32_t end = 0; U_SUCCESS(status) && (end = ubrk_next(breaks)) != UBRK_DONE;)
        append_integer(lua, ENDS, end);
    ubrk_close(breaks);
    utext_close(text);
    finish(lua, status);
    return 1;
}

static UBool may_go_on(const void *lua, int32_t callbacks)
{
    (void)callbacks;
    return (UBool)mf_spend_quietly((lua_State *)lua, STEPS_PER_CALLBACK);
}

static int matches(lua_State *lua)
{
    enum { FIRSTS = 3, LASTS, MOST_PATTERN_BYTES = 1000 }; /* which bounds the work of compiling it */
    size_t size_bytes = 0, pattern_bytes = 0;
    const char *bytes = check_utf8(lua, &size_bytes), *source = luaL_checklstring(lua, 2, &pattern_bytes);
    luaL_argcheck(lua, pattern_bytes <= MOST_PATTERN_BYTES, 2, "the pattern is too long");
    lua_settop(lua, 2);
    lua_newtable(lua);
    lua_newtable(lua);
    mf_put_off_refusals(lua, true);
    UErrorCode status = U_ZERO_ERROR;
    UText *text = utext_openUTF8(NULL, bytes, (int64_t)size_bytes, &status);
    UText *pattern = utext_openUTF8(NULL, source, (int64_t)pattern_bytes, &status);
    URegularExpression *matcher = uregex_openUText(pattern, 0, NULL, &status);
    uregex_setStackLimit(matcher, MOST_STACK_BYTES, &status);
    uregex_setMatchCallback(matcher, may_go_on, lua, &status);
    uregex_setUText(matcher, text, &status);
    while (uregex_findNext(matcher, &status)) {
        append_integer(lua, FIRSTS, uregex_start64(matcher, 0, &status) + 1);
        append_integer(lua, LASTS, uregex_end64(matcher, 0, &status));
    }
    uregex_close(matcher);
    utext_close(pattern);
    utext_close(text);
    finish(lua, status);
    return 2;
}

const luaL_Reg mf_segment_functions[] = {
    {"sentence_ends", sentence_ends}, {"matches", matches}, {NULL, NULL}};
