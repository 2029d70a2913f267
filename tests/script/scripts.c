/* See scripts.h. */
#include "script/scripts.h"

#include <string.h>

#include "data/text/text.h"

bool load_text(mf_script *script, const char *text, const mf_script_request *request, mf_error *error)
{
    mf_script_request full = request ? *request : (mf_script_request){0};
    full.path = scratch_file("model.lua", text);
    full.library = "graphs";
    full.modules = mf_text_modules;
    return mf_load_script(script, &full, error);
}

void assert_loads(const char *text)
{
    mf_script script;
    mf_error error;
    assert_succeeds(load_text(&script, text, NULL, &error), error);
    mf_close_script(&script);
}

const char *assert_refused(const char *text, int line, const char *words)
{
    static mf_error error;
    mf_script script;
    if (load_text(&script, text, NULL, &error))
        fail_msg("this loads:\n%s", text);
    assert_false(script.wrong_usage);
    mf_close_script(&script);

    mf_error start;
    mf_fail(&start, "%s:%d: error: ", scratch_path("model.lua"), line);
    if (strncmp(error.message, start.message, strlen(start.message)) != 0 ||
        strstr(error.message, "moonfuse/"))
        fail_msg("expected only \"%s\" in:\n%s", start.message, error.message);
    assert_contains(error.message, words);
    return error.message;
}
