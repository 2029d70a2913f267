/* The project's own parsers, each behind one call that takes any bytes. */
#ifndef TESTS_FUZZ_TARGETS_H
#define TESTS_FUZZ_TARGETS_H

#include <lua.h>

#include "moonfuse/error.h"

typedef enum { ACCEPTED, REFUSED, BROKE } verdict; /* the last is an error of Lua's own, and so a fault */

/* The target is the name of a folder in inputs/. */
verdict parse_as(const char *target, const char *bytes, size_t size_bytes, mf_error *error);

/* If set, it sees each line of Lua that a task runs. */
extern lua_Hook watch_lines;

#endif
