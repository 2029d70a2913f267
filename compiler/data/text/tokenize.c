/* The tokenizer. It steps by grapheme, so that an accent or a joiner stays with the character before it. */
#include "data/text/tokenize.h"
#include "base/pool.h"

#include <utf8proc.h>

typedef enum { BLANK, IN_RUN, ALONE } token_class;

static bool is_cjk(int32_t code)
{
    static const int32_t ranges[][2] = {
        {0x1100, 0x11FF},   /* Hangul, decomposed */
        {0x3005, 0x9FFF},   /* kana, bopomofo and ideographs */
        {0xAC00, 0xD7FF},   /* Hangul */
        {0xF900, 0xFAFF},   /* compatibility ideographs */
        {0xFF66, 0xFFDC},   /* half-width kana and Hangul */
        {0x20000, 0x3FFFF}, /* rare ideographs */
    };
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1])
            return true;
    return false;
}

static token_class classify(int32_t code)
{
    const char *category = utf8proc_category_string(code);
    if (category[0] == 'Z' || (category[0] == 'C' && (category[1] == 'c' || category[1] == 'f')))
        return BLANK;
    const bool in_word = category[0] == 'L' || category[0] == 'N' || category[0] == 'M';
    return in_word && !is_cjk(code) ? IN_RUN : ALONE;
}

static utf8proc_ssize_t decode(const char *text, size_t size_bytes, size_t at, int32_t *code)
{
    return utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(size_bytes - at), code);
}

/* Moves past one grapheme, and returns the class of its first character. */
static token_class step(const char *text, size_t size_bytes, mf_text_offset *place)
{
    int32_t first = 0, next = 0, state = 0;
    utf8proc_ssize_t width = decode(text, size_bytes, place->byte, &first);
    for (int32_t last = first;; last = next) {
        place->byte += (size_t)width;
        place->character++;
        width = decode(text, size_bytes, place->byte, &next);
        if (width <= 0 || utf8proc_grapheme_break_stateful(last, next, &state))
            return classify(first);
    }
}

size_t mf_valid_utf8_bytes(const char *text, size_t size_bytes)
{
    size_t at = 0;
    int32_t code = 0;
    for (utf8proc_ssize_t width; (width = decode(text, size_bytes, at, &code)) > 0 && code != 0;)
        at += (size_t)width;
    return at;
}

bool mf_next_token(const char *text, size_t size_bytes, mf_token *token)
{
    token_class class = BLANK;
    while (class == BLANK) {
        if (token->end.byte >= size_bytes)
            return false;
        token->start = token->end;
        class = step(text, size_bytes, &token->end);
    }
    mf_text_offset ahead = token->end;
    while (class == IN_RUN && ahead.byte < size_bytes && step(text, size_bytes, &ahead) == IN_RUN)
        token->end = ahead;
    return true;
}

static int32_t lower(int32_t code, void *unused)
{
    (void)unused;
    return utf8proc_tolower(code);
}

char *mf_fold_word(const char *word, size_t size_bytes)
{
    uint8_t *folded = NULL;
    const utf8proc_option_t options = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_IGNORE;
    while (utf8proc_map_custom((const uint8_t *)word, (utf8proc_ssize_t)size_bytes, &folded, options, lower,
                               NULL) == UTF8PROC_ERROR_NOMEM)
        mf_find_more_memory(); /* since NULL means that the word is not UTF-8 */
    return (char *)folded;
}
