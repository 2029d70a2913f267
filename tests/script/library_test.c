/* The sandbox's own `string` and `table` functions give what Lua's give, errors included. */
#include <lauxlib.h>
#include <lualib.h>

#include "script/scripts.h"

/* library_calls.lua makes random calls, and reports how each ended. */
static const char *outcomes_in(lua_State *lua, const char *family)
{
    assert_int_equal(luaL_loadfile(lua, "tests/script/library_calls.lua"), LUA_OK);
    lua_pushstring(lua, family);
    if (lua_pcall(lua, 1, 1, 0) != LUA_OK)
        fail_msg("%s", lua_tostring(lua, -1));
    return lua_tostring(lua, -1);
}

static void assert_same_outcomes(const char *family)
{
    mf_script script;
    mf_error error;
    assert_succeeds(load_text(&script, OPENING ENDING, NULL, &error), error);
    lua_State *plain = luaL_newstate();
    luaL_openlibs(plain);
    const char *expected = outcomes_in(plain, family), *given = outcomes_in(script.lua, family);
    assert_contains(expected, "-> true");
    assert_contains(expected, "-> false");
    size_t at = 0, line = 0;
    for (; expected[at] && expected[at] == given[at]; at++)
        line = expected[at] == '\n' ? at + 1 : line;
    if (expected[at] != given[at])
        fail_msg("Lua gives\n%.300s\nand the sandbox\n%.300s", expected + line, given + line);
    lua_close(plain);
    mf_close_script(&script);
}

static void patterns_match_as_in_lua(void **state)
{
    (void)state;
    assert_same_outcomes("patterns");
}

static void strings_behave_as_in_lua(void **state)
{
    (void)state;
    assert_same_outcomes("strings");
}

static void lists_behave_as_in_lua(void **state)
{
    (void)state;
    assert_same_outcomes("lists");
}

static void coroutines_and_handlers_behave_as_in_lua(void **state)
{
    (void)state;
    assert_same_outcomes("control");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_in_lua),
        cmocka_unit_test(strings_behave_as_in_lua),
        cmocka_unit_test(lists_behave_as_in_lua),
        cmocka_unit_test(coroutines_and_handlers_behave_as_in_lua),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
