/* Quoting for a POSIX shell. */
#include "base/shell.h"

#include <string.h>

const char *mf_shell_word(mf_pool *pool, const char *text)
{
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./=")])
        return text;
    const char *word = "";
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1)
        word = mf_format(pool, "%s%.*s'\\''", word, (int)(quote - text), text);
    return mf_format(pool, "'%s%s'", word, text);
}
