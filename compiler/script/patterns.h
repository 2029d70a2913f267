/* Lua's patterns. Its own matcher cannot be stopped, however long it backtracks; this one spends steps. */
#ifndef MF_SCRIPT_PATTERNS_H
#define MF_SCRIPT_PATTERNS_H

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>

enum { MF_MAX_CAPTURES = 32 }; /* as in Lua */

typedef struct {
    const char *start;
    ptrdiff_t size_bytes; /* negative for a position, and while it is open */
} mf_capture;

/* The text and the pattern are Lua's strings, and so each has a NUL after its end. */
typedef struct {
    lua_State *lua;
    const char *text, *text_end, *pattern, *pattern_end;
    const char *start, *end; /* of the last match */
    bool is_anchored;
    int depth, capture_count;
    mf_capture captures[MF_MAX_CAPTURES];
} mf_matcher;

/* Looks from that place of the text on, or only there if it is anchored. An empty match does not count at
 * `last_end`, which may be NULL. A malformed pattern raises an error. */
bool mf_find_match(mf_matcher *matcher, const char *from, const char *last_end);

/* Of the last match, from 0. With no captures in the pattern, the whole match is the first. */
void mf_push_capture(const mf_matcher *matcher, int number);
int mf_push_captures(const mf_matcher *matcher);

#endif
