/* Users' text in the shell commands that Moonfuse prints. */
#ifndef MF_BASE_SHELL_H
#define MF_BASE_SHELL_H

#include "base/pool.h"

/* The text as one word, in quotes if it needs them. */
const char *mf_shell_word(mf_pool *pool, const char *text);

#endif
