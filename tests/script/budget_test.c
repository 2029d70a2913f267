/* Every way to work or allocate for ever meets a limit, and the limits grow with the input. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/listener.h"
#include "cli/watchdog.h"
#include "data/task/calls.h"
#include "data/text/json.h"
#include "moonfuse/files.h"
#include "script/scripts.h"
#include "script/state.h"

enum { SMALL_BUDGET = 1000000, BODY_LINE = 4 };

#define HELPERS                                                                                              \
    "local text, host, huge = require 'moonfuse.text', require 'moonfuse.host', 1 << 50 "                    \
    "local long, list = ('a'):rep(1 << 20), { ('a'):rep(1 << 16):byte(1, -1) } "                             \
    "local function spin() while true do end end local function idle() end "                                 \
    "local function lying(n) return setmetatable({}, { __len = function() return n end, __index = type, "    \
    "__newindex = rawequal }) end "                                                                          \
    "local function scattered() local t = {} for i = 40, 0, -1 do t[1 << i] = 1 end return t end "           \
    "local function closer() return setmetatable({}, { __close = spin }) end "                               \
    "local function shared(n) local t = {} for _ = 1, n do t = { t, t } end return t end "                   \
    "local task = { read = idle, prepare = idle, encode = idle, decode = idle, score = idle, format = idle " \
    "}\n"

/* With a small budget, so that tests reach it at once. */
static void open_task(mf_script *script, mf_task *task, const char *method, const char *body)
{
    mf_error error, text;
    mf_fail(&text,
            OPENING HELPERS "function task.%s(source, emit)\n%s\nend\n"
                            "return mf.model { outputs = { one = mf.tensor(1.0) }, task = task }",
            method, body);
    assert_succeeds(load_text(script, text.message, NULL, &error), error);
    assert_succeeds(mf_open_task(task, script, NULL, NULL, NULL, &error), error);
    script->sandbox->budget.base_steps = SMALL_BUDGET;
}

static void assert_blames_body(const mf_error *error, const char *words)
{
    mf_error start;
    mf_fail(&start, "model.lua:%d: error: ", BODY_LINE);
    assert_contains(error->message, start.message);
    assert_contains(error->message, words);
}

/* And the task still works afterwards. */
static void assert_stopped(const char *body)
{
    mf_script script;
    mf_task task;
    mf_error error;
    open_task(&script, &task, "format", body);
    if (mf_call_task(&task, "format", 0, 0, &error))
        fail_msg("this ends well: %s", body);
    assert_blames_body(&error, "never end");
    assert_succeeds(mf_call_task(&task, "score", 0, 0, &error), error);
    mf_close_script(&script);
}

static void assert_all_stopped(const char *const *bodies)
{
    for (; *bodies; bodies++)
        assert_stopped(*bodies);
}

static void loops_are_stopped(void **state)
{
    (void)state;
    assert_all_stopped((const char *[]){
        "while true do end",
        "::again:: goto again",
        "local function again() return again() end again()",
        "for _ in math.abs, 1 do end",
        "while true do local _ = long .. long end",
        "while true do collectgarbage() end",
        "while true do pcall(require, 'absent') end",
        "load(math.random)",
        "while true do load(long) end",
        NULL,
    });
}

static void the_error_of_a_limit_cannot_be_caught(void **state)
{
    (void)state;
    assert_all_stopped((const char *[]){
        "while true do pcall(function() while true do end end) end",
        "pcall(function() while true do end end)",
        "return pcall(function() while true do end end)",
        "xpcall(function() while true do end end, spin)",
        "getmetatable('').__tostring = spin while true do end",
        "local _ <close> = closer() while true do end",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "coroutine.wrap(function() local _ <close> = closer() while true do end end)()",
        "local function f(n) for _ = 1, n and 2 or 0 do coroutine.wrap(f)(n > 0 and n - 1) end end f(50)",
        NULL,
    });
}

static void list_functions_count_their_work(void **state)
{
    (void)state;
    assert_all_stopped((const char *[]){
        "table.move({}, 1, huge, 2)",
        "table.insert(lying(huge), 1, 0)",
        "table.remove(lying(huge), 1)",
        "table.insert(scattered(), 1, 0)",
        "table.concat(lying(huge))",
        "table.sort(lying(1 << 30))",
        "table.sort(lying(1 << 30), function() end)",
        "for _ = 1, 100 do table.unpack(list) end",
        NULL,
    });
}

static void string_functions_count_their_work(void **state)
{
    (void)state;
    assert_all_stopped((const char *[]){
        "long:sub(1, 99):find(('a*'):rep(30) .. 'b')",
        "long:sub(1, 99):match(('a?'):rep(99) .. ('a'):rep(99))",
        "long:gmatch('a-a-b')()",
        "long:gsub('(a+)%1b', '')",
        "long:gsub('a', '('):find('%b()')",
        "long:find('[' .. ('b'):rep(1 << 16) .. ']')",
        "long:gsub('', ('%0'):rep(1 << 10))",
        "for _ = 1, 100 do long:find('b', 1, true) end",
        "for _ = 1, 100 do long:byte(1, 1 << 16) end",
        "for _ = 1, 100 do utf8.len(long) end",
        "for _ = 1, 100 do utf8.offset(long, #long) end",
        "for _ = 1, 100 do utf8.codepoint(long, 1, 1 << 16) end",
        "for _ = 1, 100 do tonumber(long) end",
        "for _ = 1, 100 do string.format('%.1s', long) end",
        NULL,
    });
    assert_loads(OPENING "assert((''):rep(1 << 62) == '' and (''):rep(1 << 62, '') == '')" ENDING);
}

static void moonfuses_own_functions_count_their_work(void **state)
{
    (void)state;
    assert_all_stopped((const char *[]){
        "text.tokenize(long)",
        "text.lower(long)",
        "text.from_json(long)",
        "text.split_row(long, ',')",
        "text.decompose(('\\u{301}\\u{316}'):rep(2000))",
        "for _ = 1, 100 do text.skip_bad_json(long, 1, 0) end",
        "text.read_json_object('{\"' .. long, 1, print)",
        "text.read_json_object('{', 1, function() return '' end)",
        "text.to_json(shared(90))",
        "text.to_json(scattered())",
        "host.matches('*' .. long:sub(1, 9999) .. 'b', long)",
        "print(long)",
        NULL,
    });
}

/* No count sees what it costs to compare two long strings. */
static void processor_time_counts_too(void **state)
{
    (void)state;
    assert_stopped("local twin = long:sub(2) .. 'a' for _ = 1, 150000 do local _ = long == twin end");
}

static void memory_is_refused_at_the_line_that_asks(void **state)
{
    (void)state;
    mf_script script;
    mf_task task;
    mf_error error;
    open_task(&script, &task, "format", "local _ = long:rep(2000)");
    assert_false(mf_call_task(&task, "format", 0, 0, &error));
    assert_blames_body(&error, "MiB of memory");
    mf_close_script(&script);
}

static void a_result_larger_than_its_making_is_refused(void **state)
{
    (void)state;
    const char *bodies[] = {"return shared(90)", "return scattered()"};
    for (int at = 0; at < MF_LENGTH(bodies); at++) {
        mf_script script;
        mf_task task;
        mf_error error;
        open_task(&script, &task, "score", bodies[at]);
        assert_succeeds(mf_call_task(&task, "score", 0, 1, &error), error);
        assert_null(mf_to_json(script.lua, -1, &error));
        assert_contains(error.message, "far larger than its input");
        mf_close_script(&script);
    }
}

static void an_example_larger_than_its_making_is_refused(void **state)
{
    (void)state;
    static const mf_counts counts = {.items = {{.name = "batch"}, {.name = "length", .parent = MF_COUNT(0)}},
                                     .count = 2};
    static const mf_buffer input = {
        .role = MF_INPUT, .name = "x", .shape = {3, {MF_COUNT(0), MF_COUNT(1), MF_COUNT(1)}}};
    const mf_program program = {.counts = &counts, .buffers = &input, .buffer_count = 1};
    const char *cases[][2] = {
        {"local t = {} for i = 1, #list do t[i] = list end return { { x = t } }",
         "far larger than its input"},
        {"return { { x = scattered() } }", "has gaps"},
    };
    for (int at = 0; at < MF_LENGTH(cases); at++) {
        mf_script script;
        mf_task task;
        mf_error error;
        open_task(&script, &task, "encode", cases[at][0]);
        mf_records records = {.count = 1};
        assert_false(mf_encode_records(&task, &records, &program, false, &error));
        assert_contains(error.message, cases[at][1]);
        mf_clear_records(&task, &records);
        mf_close_script(&script);
    }
}

/* Reads that many copies of a line, and then encodes the records. */
static bool reads(const char *body, const char *line, int copies, mf_error *error)
{
    mf_script script;
    mf_task task;
    open_task(&script, &task, "read", body);
    const char *text = "";
    for (int at = 0; at < copies; at++)
        text = mf_format(&script.pool, "%s%s\n", text, line);
    mf_lines lines;
    assert_succeeds(mf_open_text_lines(&lines, text, error), *error);
    mf_records records = {0};
    const bool ok = mf_read_records(&task, &lines, false, &records, NULL, error) &&
                    mf_encode_records(&task, &records, NULL, false, error);
    mf_clear_records(&task, &records);
    mf_close_lines(&lines);
    mf_close_script(&script);
    return ok;
}

#define WORK(steps) "for _ = 1, " #steps " do end "
#define EMIT_EACH "for _ in source.lines do emit(1) end "

static void limits_grow_with_the_input(void **state)
{
    (void)state;
    mf_error error;
    const char *reader = "for _ in source.lines do end " WORK(3e6);
    assert_false(reads(reader, "a", 0, &error));
    assert_succeeds(reads(reader, "a", 1, &error), error);
    const char *encoder = EMIT_EACH "function task.encode() " WORK(3e6) "return {} end";
    assert_false(reads(encoder, "a", 1, &error));
    char line[400] = {0};
    memset(line, 'a', sizeof line - 1);
    assert_succeeds(reads(encoder, line, 1, &error), error);
}

static void a_long_input_does_not_pay_for_one_endless_call(void **state)
{
    (void)state;
    mf_error error;
    assert_false(reads(EMIT_EACH WORK(3e6), "a", 500, &error));
    assert_blames_body(&error, "never end");
    assert_false(reads(EMIT_EACH "function task.encode() " WORK(3e6) "return {} end", "a", 500, &error));
    assert_blames_body(&error, "never end");
}

static void more_records_earn_no_more_steps(void **state)
{
    (void)state;
    mf_error error;
    assert_false(reads("while true do emit(1) end", "a", 0, &error));
    assert_blames_body(&error, "records for each byte");
#define ENCODER "function task.encode() " WORK(4e5) "return {} end"
    assert_succeeds(reads("emit(1) " ENCODER, "a", 0, &error), error);
    assert_false(reads("for _ = 1, 100 do emit(1) end " ENCODER, "a", 0, &error));
    assert_blames_body(&error, "never end");
}

static void a_pipeline_has_no_limit(void **state)
{
    (void)state;
    mf_script script;
    mf_task task;
    mf_error error;
    open_task(&script, &task, "format", WORK(3e6));
    mf_push_field(script.lua, task.table, "format");
    assert_succeeds(mf_call_unbounded(&script, 0, 0, &error), error);
    assert_false(mf_call_task(&task, "format", 0, 0, &error));
    mf_close_script(&script);
}

/* One call of string.format measures the huge key for each of its arguments, and runs no Lua. */
static void the_watchdog_ends_an_operation_that_nothing_can_stop(void **state)
{
    (void)state;
    mf_script script;
    mf_task task;
    mf_error error;
    open_task(&script, &task, "format",
              "local key, all = setmetatable({ [long:rep(32)] = 1 }, { __tostring = next }), {} "
              "for i = 1, 5e5 do all[i] = key end local _ = ('%.0s'):rep(#all):format(table.unpack(all))");
    script.sandbox->budget.base_steps = INT64_C(30) * SMALL_BUDGET;
    const char *log = scratch_path("stuck.log");
    /* As in `bench`, which runs the script once before it forks. */
    mf_start_watchdog();
    mf_post_deadline(NULL, "earlier.lua", INT64_C(1000000000000));
    mf_post_deadline(NULL, "earlier.lua", 0);
    raise(SIGVTALRM); /* which ends nothing between scripts */
    const pid_t child = fork();
    if (child == 0) {
        dup2(creat(log, 0600), STDERR_FILENO);
        mf_listen(&(moonfuse_callbacks){.deadline = mf_post_deadline});
        mf_call_task(&task, "format", 0, 0, &error);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    char *said = mf_read_file(log, NULL, &error);
    assert_contains(said, "model.lua: error: the script is stuck");
    free(said);
    mf_close_script(&script);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loops_are_stopped),
        cmocka_unit_test(the_error_of_a_limit_cannot_be_caught),
        cmocka_unit_test(list_functions_count_their_work),
        cmocka_unit_test(string_functions_count_their_work),
        cmocka_unit_test(moonfuses_own_functions_count_their_work),
        cmocka_unit_test(processor_time_counts_too),
        cmocka_unit_test(memory_is_refused_at_the_line_that_asks),
        cmocka_unit_test(a_result_larger_than_its_making_is_refused),
        cmocka_unit_test(an_example_larger_than_its_making_is_refused),
        cmocka_unit_test(limits_grow_with_the_input),
        cmocka_unit_test(a_long_input_does_not_pay_for_one_endless_call),
        cmocka_unit_test(more_records_earn_no_more_steps),
        cmocka_unit_test(a_pipeline_has_no_limit),
        cmocka_unit_test(the_watchdog_ends_an_operation_that_nothing_can_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
