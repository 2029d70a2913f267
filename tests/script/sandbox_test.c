/* What a script can and cannot reach, its limits, and that it builds the same graph each time. */
#include <stdlib.h>

#include "moonfuse/files.h"
#include "script/scripts.h"

static void nothing_outside_lua_is_in_reach(void **state)
{
    (void)state;
    assert_loads(OPENING "assert(not (os or io or debug or package or dofile or loadfile or string.dump))\n"
                         "for _, name in ipairs { 'os', 'io', 'debug', 'package' } do\n"
                         "  assert(not pcall(require, name), name)\n"
                         "end\n"
                         "assert(select(2, load('\\27Lua', 'chunk', 'b')):find 'binary chunk')\n"
                         "assert(load('return a', 'chunk', 't', { a = 5 })() == 5)\n"
                         "assert(load 'return math'() == math)" ENDING);
}

static void require_stays_beside_the_script(void **state)
{
    (void)state;
    assert_refused(OPENING "require '../model'", 2, "beside the script or below it");
    assert_refused(OPENING "require '/model'", 2, "beside the script or below it");
    assert_refused(OPENING "require 'absent'", 2, "absent.lua");
    assert_refused(OPENING "require 'model'", 2, "still loading");
}

static void the_users_modules_are_recorded(void **state)
{
    (void)state;
    mf_script script;
    mf_error error;
    assert_succeeds(mf_make_folders(scratch_path("parts"), &error), error);
    scratch_file("parts/init.lua", "return require 'parts.two' + 1");
    scratch_file("parts/two.lua", "\xEF\xBB\xBFreturn 2\r\n");
    assert_succeeds(load_text(&script, OPENING "assert(require 'parts' == 3)" ENDING, NULL, &error), error);
    assert_int_equal(script.sources.count, 3);
    assert_string_equal(script.sources.items[0].path, "model.lua");
    assert_string_equal(script.sources.items[1].path, "parts/init.lua");
    assert_string_equal(script.sources.items[2].path, "parts/two.lua");
    assert_string_equal(script.sources.items[2].text, "\xEF\xBB\xBFreturn 2\r\n");
    mf_close_script(&script);
}

static void a_file_that_is_no_script_is_named(void **state)
{
    (void)state;
    mf_error error;
    assert_succeeds(mf_write_file(scratch_path("wide.lua"), "\xFF\xFE-\0-\0", 6, &error), error);
    const char *names[] = {"wide.lua", "absent.lua"};
    for (int at = 0; at < MF_LENGTH(names); at++) {
        mf_script script;
        const mf_script_request request = {.path = scratch_path(names[at]), .library = "graphs"};
        assert_false(mf_load_script(&script, &request, &error));
        assert_contains(error.message, names[at]);
        mf_close_script(&script);
    }
}

static void a_script_that_never_ends_is_refused(void **state)
{
    (void)state;
    assert_refused(OPENING "setmetatable({}, { __gc = function() while true do end end })", 2,
                   "cannot use __gc");
    assert_refused(OPENING "getmetatable(mf.tensor(1)).__gc = print; mf.tensor(2)", 2, "cannot use __gc");
    assert_refused(OPENING "local a = ('a'):rep(1 << 20) while true do a:find('b', 1, true) end", 2,
                   "never end");
    assert_refused(OPENING "local function spin() while true do end end; xpcall(spin, spin)", 2, "never end");
    assert_loads(OPENING "assert(select(2, xpcall(error, string.upper, 'no')):find 'NO')" ENDING);
    assert_refused(OPENING "while true do pcall(function() while true do end end) end", 2, "never end");
    assert_refused(OPENING "load('while true do end', '=as the library names its own')()", 2, "never end");
    assert_refused(OPENING "local function f(n) return 1 + f(math.abs(n)) end f(1)", 2, "stack overflow");
}

static void a_script_that_takes_too_much_memory_is_refused(void **state)
{
    (void)state;
    assert_refused(OPENING "local text = ('x'):rep(1 << 30)", 2, "more than 512 MiB");
    assert_refused(OPENING "local t = {} for i = 1, 10001 do t[i] = mf.random { 1 } end mf.concat(t, 0)", 2,
                   "join 10000 tensors at a time");
}

static bool call_task(mf_script *script, const char *name, mf_error *error)
{
    lua_rawgeti(script->lua, LUA_REGISTRYINDEX, script->model);
    lua_getfield(script->lua, -1, "task");
    lua_getfield(script->lua, -1, name);
    return mf_call_lua(script, 0, 0, error);
}

static void a_task_may_work_hard_but_cannot_change_the_graph(void **state)
{
    (void)state;
    mf_script script;
    mf_error error;
    const char *text = OPENING "local x, task = mf.input('x', {}), {}\n"
                               "function task.long() for _ = 1, 4e7 do end end\n"
                               "function task.large() local a = ('x'):rep(1 << 20):rep(260) return a end\n"
                               "function task.late() x:tanh() end\n"
                               "return mf.model { outputs = { x = x }, task = task }";
    assert_succeeds(load_text(&script, text, NULL, &error), error);
    assert_succeeds(call_task(&script, "long", &error), error);
    assert_succeeds(call_task(&script, "large", &error), error);
    assert_false(call_task(&script, "late", &error));
    assert_contains(error.message, "model.lua:5: error: the graph is finished");
    mf_close_script(&script);
}

static char *printed_graph(const char *text)
{
    mf_script script;
    mf_error error;
    assert_succeeds(load_text(&script, text, NULL, &error), error);
    char *printed = NULL;
    size_t size_bytes = 0;
    FILE *out = open_memstream(&printed, &size_bytes);
    mf_print_graph(script.graph, out);
    fclose(out);
    mf_close_script(&script);
    return printed;
}

static void pairs_and_math_random_give_the_same_graph_each_time(void **state)
{
    (void)state;
    const char *text =
        OPENING "local outputs, order = {}, ''\n"
                "for key in pairs { d = 1, b = 1, e = 1, a = 1, c = 1, [2] = 1, [10] = 1 } do\n"
                "  order = order .. key\n"
                "  outputs['out' .. key] = mf.random { math.random(1000) }\n"
                "end\n"
                "assert(order == '210abcde', order)\n"
                "return mf.model { outputs = outputs }";
    char *first = printed_graph(text);
    char *second = printed_graph(text);
    assert_string_equal(first, second);
    free(first);
    free(second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_outside_lua_is_in_reach),
        cmocka_unit_test(require_stays_beside_the_script),
        cmocka_unit_test(the_users_modules_are_recorded),
        cmocka_unit_test(a_file_that_is_no_script_is_named),
        cmocka_unit_test(a_script_that_never_ends_is_refused),
        cmocka_unit_test(a_script_that_takes_too_much_memory_is_refused),
        cmocka_unit_test(a_task_may_work_hard_but_cannot_change_the_graph),
        cmocka_unit_test(pairs_and_math_random_give_the_same_graph_each_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
