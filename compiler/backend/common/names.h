/* Identifiers for generated code, made from users' names. */
#ifndef MF_BACKEND_COMMON_NAMES_H
#define MF_BACKEND_COMMON_NAMES_H

#include "base/set.h"

/* The names in scope. To leave a scope, set `count` back to what it was. */
typedef struct {
    const char **items;
    int count;
    mf_set entries;    /* one for every name that was ever taken */
    bool are_numbered; /* new names ignore their hints, and are v0, v1 and so on */
} mf_names;

/* Lower-case letters, digits and underscores, as close to `name_hint` as they can be, and never a keyword. */
const char *mf_identifier(mf_pool *pool, const char *name_hint);

/* The same, but cut later, for a name that no other file uses. */
const char *mf_long_identifier(mf_pool *pool, const char *name_hint);

/* That again, with a number after it if it is taken. It is taken afterwards. */
const char *mf_new_name(mf_pool *pool, mf_names *names, const char *name_hint);

const char *mf_upper_case(mf_pool *pool, const char *identifier);

#endif
