/* Loads scripts that tests give as text. */
#ifndef MF_TESTS_FRONT_SCRIPTS_H
#define MF_TESTS_FRONT_SCRIPTS_H

#include "script/script.h"
#include "support/test.h"

/* The first line of most scripts, and a last line for those whose graph does not matter. */
#define OPENING "local mf, nn = require 'moonfuse', (require 'moonfuse.nn') local batch = mf.count 'batch'\n"
#define ENDING "\nreturn mf.model { outputs = { one = mf.tensor(1.0) } }\n"

/* Saves the text as model.lua and loads it, with the rest of the request if one is given. */
bool load_text(mf_script *script, const char *text, const mf_script_request *request, mf_error *error);

void assert_loads(const char *text);

/* The error is at that line of model.lua, shows no line of the library, and has the words. Returns it. */
const char *assert_refused(const char *text, int line, const char *words);

#endif
