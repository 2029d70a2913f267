#include "data/text/python_json.h"

#include <errno.h>
#include <lauxlib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { ESCAPE_BYTES = 6, HIGH_HALF = 0xD800, LOW_HALF = 0xDC00, HALF_MASK = 0xFC00 };

/* Of an escape such as \u00e9, or -1. */
static long escaped_unit(const char *at)
{
    char digits[5] = {0};
    if (strncmp(at, "\\u", 2) != 0 || strnlen(at, ESCAPE_BYTES) < ESCAPE_BYTES)
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/* These two copy what starts here, and give its size. */
static size_t add_escape(luaL_Buffer *strict, const char *at)
{
    const long unit = escaped_unit(at), half = unit & HALF_MASK;
    const bool is_pair = half == HIGH_HALF && (escaped_unit(at + ESCAPE_BYTES) & HALF_MASK) == LOW_HALF;
    const size_t size_bytes = is_pair ? 2 * ESCAPE_BYTES : unit >= 0 ? ESCAPE_BYTES : strnlen(at, 2);
    const bool is_alone = !is_pair && (half == HIGH_HALF || half == LOW_HALF);
    luaL_addlstring(strict, unit == 0 ? "\\u0020" : is_alone ? "\\uFFFD" : at, size_bytes);
    return size_bytes;
}

static bool is_huge_integer(const char *at, size_t size_bytes)
{
    char *end = NULL;
    errno = 0;
    (void)strtoll(at, &end, 10);
    return errno == ERANGE && end == at + size_bytes;
}

static size_t add_word(luaL_Buffer *strict, const char *at)
{
    static const char *const missing[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t kind = 0; kind < sizeof missing / sizeof *missing; kind++)
        if (strncmp(at, missing[kind], strlen(missing[kind])) == 0) {
            luaL_addstring(strict, "null");
            return strlen(missing[kind]);
        }
    const size_t number_bytes = strspn(at, "-+.0123456789eE"), size_bytes = number_bytes ? number_bytes : 1;
    const char *quote = number_bytes && is_huge_integer(at, number_bytes) ? "\"" : "";
    luaL_addstring(strict, quote);
    luaL_addlstring(strict, at, size_bytes);
    luaL_addstring(strict, quote);
    return size_bytes;
}

void mf_push_strict_json(lua_State *lua, const char *text, size_t size_bytes)
{
    luaL_Buffer strict;
    luaL_buffinit(lua, &strict);
    bool in_string = false;
    for (const char *at = text; at < text + size_bytes;) {
        in_string ^= *at == '"';
        if (!in_string)
            at += add_word(&strict, at);
        else if (*at == '\\')
            at += add_escape(&strict, at);
        else
            luaL_addchar(&strict, *at++);
    }
    luaL_pushresult(&strict);
}
