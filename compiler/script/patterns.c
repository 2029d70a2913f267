/* A backtracking matcher for the patterns of Lua 5.4's manual, with Lua's own limits and messages.
 *
 * Functions take a place in the text, `at`, and one in the pattern, `item`. They give the place in the text
 * where the match ends, or NULL. */
#include "script/patterns.h"

#include <assert.h>
#include <ctype.h>
#include <lauxlib.h>
#include <string.h>

#include "script/budget.h"

enum { MAX_DEPTH = 200 };          /* of recursion, as in Lua */
enum { OPEN = -1, POSITION = -2 }; /* in place of a capture's size */

static const char *match_items(mf_matcher *matcher, const char *at, const char *item);

/* Single characters */

/* What follows a "%": the letter of a class, in upper case for its complement, or else a character itself. */
static inline bool in_class(int byte, int name)
{
    int is_in = 0;
    switch (name | 0x20) {
    case 'a':
        is_in = isalpha(byte);
        break;
    case 'c':
        is_in = iscntrl(byte);
        break;
    case 'd':
        is_in = isdigit(byte);
        break;
    case 'g':
        is_in = isgraph(byte);
        break;
    case 'l':
        is_in = islower(byte);
        break;
    case 'p':
        is_in = ispunct(byte);
        break;
    case 's':
        is_in = isspace(byte);
        break;
    case 'u':
        is_in = isupper(byte);
        break;
    case 'w':
        is_in = isalnum(byte);
        break;
    case 'x':
        is_in = isxdigit(byte);
        break;
    case 'z':
        is_in = byte == 0;
        break;
    default:
        return byte == name;
    }
    return (is_in != 0) == (name >= 'a');
}

/* The set runs from its "[" to just after its "]". */
static bool in_set(int byte, const char *set, const char *set_end)
{
    const bool is_complement = set[1] == '^';
    const unsigned char *member = (const unsigned char *)set + 1 + is_complement;
    for (const unsigned char *bracket = (const unsigned char *)set_end - 1; member < bracket;) {
        const int size = member[0] == '%' ? 2 : member[1] == '-' && member + 2 < bracket ? 3 : 1;
        if (size == 2 ? in_class(byte, member[1]) : member[0] <= byte && byte <= member[size - 1])
            return !is_complement;
        member += size;
    }
    return is_complement;
}

static const char *end_of_set(const mf_matcher *matcher, const char *set)
{
    const char *member = set + 1 + (set[1] == '^');
    do { /* the first may be a "]" */
        if (member >= matcher->pattern_end)
            luaL_error(matcher->lua, "malformed pattern (missing ']')");
        member += *member == '%' && member + 1 < matcher->pattern_end ? 2 : 1;
    } while (*member != ']');
    mf_spend(matcher->lua, member - set);
    return member + 1;
}

static inline const char *end_of_single(const mf_matcher *matcher, const char *item)
{
    if (*item == '%' && item + 1 == matcher->pattern_end)
        luaL_error(matcher->lua, "malformed pattern (ends with '%%')");
    return *item == '[' ? end_of_set(matcher, item) : item + 1 + (*item == '%');
}

static inline bool fits(char byte, const char *item, const char *item_end)
{
    if (*item == '%')
        return in_class((unsigned char)byte, (unsigned char)item[1]);
    return *item == '[' ? in_set((unsigned char)byte, item, item_end) : *item == '.' || *item == byte;
}

static inline bool matches_single(const mf_matcher *matcher, const char *at, const char *item,
                                  const char *item_end)
{
    mf_spend(matcher->lua, item_end - item);
    return at < matcher->text_end && fits(*at, item, item_end);
}

/* The end of the run of characters that fit the item, or that do not. It pays a stretch at a time. */
static const char *skip_run(const mf_matcher *matcher, const char *at, const char *item, const char *item_end,
                            bool fitting)
{
    enum { STRETCH_BYTES = 64 }; /* a round figure that makes paying cheap beside scanning */
    for (;;) {
        const char *start = at,
                   *stop = matcher->text_end - at > STRETCH_BYTES ? at + STRETCH_BYTES : matcher->text_end;
        while (at < stop && fits(*at, item, item_end) == fitting)
            at++;
        mf_spend(matcher->lua, (at - start + 1) * (item_end - item));
        if (at < stop || at == matcher->text_end)
            return at;
    }
}

static bool is_fixed_item(const char *item)
{
    return item[0] == '%' && (item[1] == 'b' || item[1] == 'f' || (item[1] >= '0' && item[1] <= '9'));
}

static bool may_be_absent(const char *item_end)
{
    return *item_end == '*' || *item_end == '-' || *item_end == '?';
}

/* Most patterns go on with a character that must be there, which rules out most places at little cost. This
 * moves `item` to it and gives its end, or gives NULL. */
static const char *find_required(const mf_matcher *matcher, const char **item)
{
    const int count = matcher->capture_count;
    const bool opens = **item == '(' && count < MF_MAX_CAPTURES;
    const bool closes = **item == ')' && count > 0 && matcher->captures[count - 1].size_bytes == OPEN;
    const char *next = *item += opens || closes;
    if (next == matcher->pattern_end || *next == '(' || *next == ')' || *next == '$' || is_fixed_item(next))
        return NULL;
    const char *item_end = end_of_single(matcher, next);
    return may_be_absent(item_end) ? NULL : item_end;
}

/* The first place from `at` where the rest of the pattern is worth trying. */
static const char *skip_to_candidate(const mf_matcher *matcher, const char *at, const char *item)
{
    const char *item_end = find_required(matcher, &item);
    if (!item_end)
        return at;
    if (item_end > item + 1 || *item == '.')
        return skip_run(matcher, at, item, item_end, false);
    const char *found = memchr(at, *item, (size_t)(matcher->text_end - at));
    found = found ? found : matcher->text_end;
    mf_spend(matcher->lua, (found - at) / MF_BYTES_PER_STEP);
    return found;
}

/* Items that may backtrack, and so match the rest of the pattern too */

static const char *match_rest(mf_matcher *matcher, const char *at, const char *item)
{
    assert(at);
    if (++matcher->depth > MAX_DEPTH)
        luaL_error(matcher->lua, "pattern too complex");
    mf_spend(matcher->lua, 1);
    const char *end = match_items(matcher, at, item);
    matcher->depth--;
    return end;
}

static const char *match_longest(mf_matcher *matcher, const char *at, const char *item, const char *item_end)
{
    const char *next = item_end + 1, *next_end = find_required(matcher, &next);
    const char *last = *item == '.' ? matcher->text_end : skip_run(matcher, at, item, item_end, true);
    for (;; last--) {
        while (next_end && last > at && !matches_single(matcher, last, next, next_end))
            last--;
        const char *end = match_rest(matcher, last, item_end + 1);
        if (end || last == at)
            return end;
    }
}

static const char *match_shortest(mf_matcher *matcher, const char *at, const char *item, const char *item_end)
{
    for (;; at++) {
        at = *item == '.' ? skip_to_candidate(matcher, at, item_end + 1) : at;
        const char *end = match_rest(matcher, at, item_end + 1);
        if (end || !matches_single(matcher, at, item, item_end))
            return end;
    }
}

static const char *open_capture(mf_matcher *matcher, const char *at, const char *item)
{
    if (matcher->capture_count == MF_MAX_CAPTURES)
        luaL_error(matcher->lua, "too many captures");
    const bool is_position = item[1] == ')';
    matcher->captures[matcher->capture_count++] = (mf_capture){at, is_position ? POSITION : OPEN};
    const char *end = match_rest(matcher, at, item + 1 + is_position);
    matcher->capture_count -= !end;
    return end;
}

static const char *close_capture(mf_matcher *matcher, const char *at, const char *item)
{
    int number = matcher->capture_count - 1;
    while (number >= 0 && matcher->captures[number].size_bytes != OPEN)
        number--;
    if (number < 0) {
        luaL_error(matcher->lua, "invalid pattern capture");
        return NULL;
    }
    mf_capture *capture = &matcher->captures[number];
    capture->size_bytes = at - capture->start;
    const char *end = match_rest(matcher, at, item + 1);
    capture->size_bytes = end ? capture->size_bytes : OPEN;
    return end;
}

/* Items that match in one way or none. Each moves `item` past itself */

static const char *match_balanced(const mf_matcher *matcher, const char *at, const char **item)
{
    if (*item + 4 > matcher->pattern_end)
        luaL_error(matcher->lua, "malformed pattern (missing arguments to '%%b')");
    const char opening = (*item)[2], closing = (*item)[3];
    *item += 4;
    if (at == matcher->text_end || *at != opening)
        return NULL;
    const char *end = at + 1;
    ptrdiff_t unclosed = 1;
    for (; unclosed > 0 && end < matcher->text_end; end++)
        unclosed += *end == closing ? -1 : *end == opening;
    mf_spend(matcher->lua, end - at);
    return unclosed == 0 ? end : NULL;
}

static const char *match_frontier(const mf_matcher *matcher, const char *at, const char **item)
{
    const char *set = *item + 2;
    if (*set != '[')
        luaL_error(matcher->lua, "missing '[' after '%%f' in pattern");
    *item = end_of_set(matcher, set);
    const int before = at == matcher->text ? 0 : (unsigned char)at[-1];
    return !in_set(before, set, *item) && in_set((unsigned char)*at, set, *item) ? at : NULL;
}

static const char *match_earlier_capture(const mf_matcher *matcher, const char *at, const char **item)
{
    const int number = (*item)[1] - '1';
    *item += 2;
    if (number < 0 || number >= matcher->capture_count || matcher->captures[number].size_bytes == OPEN) {
        luaL_error(matcher->lua, "invalid capture index %%%d", number + 1);
        return NULL;
    }
    const mf_capture *capture = &matcher->captures[number];
    if (capture->size_bytes == POSITION || capture->size_bytes > matcher->text_end - at)
        return NULL;
    mf_spend(matcher->lua, 1 + capture->size_bytes / MF_BYTES_PER_STEP);
    return memcmp(capture->start, at, (size_t)capture->size_bytes) == 0 ? at + capture->size_bytes : NULL;
}

static const char *match_fixed_item(const mf_matcher *matcher, const char *at, const char **item)
{
    const char kind = (*item)[1];
    return (kind == 'b'   ? match_balanced
            : kind == 'f' ? match_frontier
                          : match_earlier_capture)(matcher, at, item);
}

static const char *match_items(mf_matcher *matcher, const char *at, const char *item)
{
    while (item < matcher->pattern_end) {
        if (*item == '(' || *item == ')')
            return *item == '(' ? open_capture(matcher, at, item) : close_capture(matcher, at, item);
        if (*item == '$' && item + 1 == matcher->pattern_end)
            return at == matcher->text_end ? at : NULL;
        if (is_fixed_item(item)) {
            if (!(at = match_fixed_item(matcher, at, &item)))
                return NULL;
            continue;
        }
        const char *item_end = end_of_single(matcher, item), *end = NULL;
        const char repeat = *item_end;
        const bool is_there = matches_single(matcher, at, item, item_end);
        if (!is_there && !may_be_absent(item_end))
            return NULL;
        if (is_there && (repeat == '*' || repeat == '+'))
            return match_longest(matcher, at + (repeat == '+'), item, item_end);
        if (is_there && repeat == '-')
            return match_shortest(matcher, at, item, item_end);
        if (is_there && repeat == '?' && (end = match_rest(matcher, at + 1, item_end + 1)))
            return end;
        at += !may_be_absent(item_end);
        item = item_end + may_be_absent(item_end);
    }
    return at;
}

bool mf_find_match(mf_matcher *matcher, const char *from, const char *last_end)
{
    for (const char *at = from; at <= matcher->text_end; at++) {
        matcher->depth = matcher->capture_count = 0;
        matcher->start = at = matcher->is_anchored ? at : skip_to_candidate(matcher, at, matcher->pattern);
        matcher->end = match_rest(matcher, at, matcher->pattern);
        if (matcher->end && matcher->end != last_end)
            return true;
        if (matcher->is_anchored)
            break;
    }
    return false;
}

void mf_push_capture(const mf_matcher *matcher, int number)
{
    if (number > 0 && number >= matcher->capture_count)
        luaL_error(matcher->lua, "invalid capture index %%%d", number + 1);
    const mf_capture whole = {matcher->start, matcher->end - matcher->start};
    const mf_capture *capture = matcher->capture_count ? &matcher->captures[number] : &whole;
    if (capture->size_bytes == OPEN)
        luaL_error(matcher->lua, "unfinished capture");
    else if (capture->size_bytes == POSITION)
        lua_pushinteger(matcher->lua, capture->start - matcher->text + 1);
    else
        lua_pushlstring(matcher->lua, capture->start, (size_t)capture->size_bytes);
}

int mf_push_captures(const mf_matcher *matcher)
{
    const int count = matcher->capture_count ? matcher->capture_count : 1;
    luaL_checkstack(matcher->lua, count, "too many captures");
    for (int number = 0; number < count; number++)
        mf_push_capture(matcher, number);
    return count;
}
