/* Runs each case of cases/NAME.lua in the sandbox, as a test of its own. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "data/text/text.h"
#include "script/script.h"
#include "support/test.h"

typedef struct {
    const char *path, *name;
} lua_case;

static bool load(mf_script *script, lua_case which, mf_error *error)
{
    const mf_definition chosen = {"case", which.name};
    const mf_script_request request = {which.path, "graphs", &chosen, .definition_count = !!which.name,
                                       .modules = mf_text_modules};
    return mf_load_script(script, &request, error);
}

static void run_case(void **which)
{
    mf_script script;
    mf_error error;
    const bool passed = load(&script, *(lua_case *)*which, &error);
    mf_close_script(&script);
    assert_succeeds(passed, error);
}

static int run_file(const char *path)
{
    mf_script list;
    mf_error error;
    int failures = 1;
    if (load(&list, (lua_case){.path = path}, &error)) {
        const int count = list.graph->declared.count;
        struct CMUnitTest *tests = MF_NEW(&list.pool, struct CMUnitTest, count);
        lua_case *cases = MF_NEW(&list.pool, lua_case, count);
        for (int at = 0; at < count; at++) {
            cases[at] = (lua_case){path, list.graph->declared.items[at]->with.declared->name};
            tests[at] = (struct CMUnitTest){cases[at].name, run_case, .initial_state = &cases[at]};
        }
        failures = count ? _cmocka_run_group_tests(path, tests, (size_t)count, NULL, NULL) : 1;
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    mf_close_script(&list);
    return failures;
}

int main(void)
{
    glob_t files;
    if (glob("tests/task/cases/*.lua", 0, NULL, &files) != 0)
        return 1;
    int failures = 0;
    for (size_t at = 0; at < files.gl_pathc; at++)
        if (!strstr(files.gl_pathv[at], "/harness.lua"))
            failures += run_file(files.gl_pathv[at]);
    globfree(&files);
    return failures > 0;
}
