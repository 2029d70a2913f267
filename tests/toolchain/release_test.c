/* The memory and the code that plans and loaded programs hold, and give back. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "backend/compile.h"
#include "moonfuse/files.h"
#include "moonfuse/runner.h"
#include "script/scripts.h"

static mf_error error;

static bool has_mapped_kernels(void)
{
    char *maps = mf_read_file("/proc/self/maps", NULL, &error);
    assert_succeeds(maps, error);
    const bool found = maps && strstr(maps, ".compiled");
    free(maps);
    return found;
}

static double output_of(const mf_program *program)
{
    mf_tensors weights = {0};
    mf_runner runner;
    mf_batch batch = {.counts = program->counts};
    assert_succeeds(mf_open_runner(&runner, program, &weights, 1, &error), error);
    assert_succeeds(mf_run_step(&runner, &batch, &error), error);
    const double result = mf_element(mf_find_tensor(&runner.outputs.columns, "y"), 0);
    mf_close_runner(&runner);
    mf_free_batch(&batch);
    return result;
}

/* The two programs share their kernels, and have a constant tensor that was their script's. */
static void programs_outlive_their_script_and_each_other(void **state)
{
    (void)state;
    mf_script script;
    const char *text =
        OPENING "return mf.model { outputs = { y = mf.tensor({ 1.5, 2, 4 }):square():sum() } }";
    const mf_settings settings = {.isa = mf_best_isa(), .fuse = true};
    const mf_program *programs[2];
    assert_succeeds(load_text(&script, text, NULL, &error), error);
    assert_succeeds(
        mf_compile(script.graph, (mf_purpose[]){MF_INFER, MF_INFER}, 2, &settings, programs, &error), error);
    mf_close_script(&script);

    mf_release_program(programs[0]);
    mf_release_program(NULL);
    mf_release_program(&(mf_program){0});
    assert_true(has_mapped_kernels());
    assert_true(output_of(programs[1]) == 22.25);
    mf_release_program(programs[1]);
    assert_false(has_mapped_kernels());
}

static double allocated_bytes(void)
{
    const struct mallinfo2 usage = mallinfo2();
    return (double)usage.uordblks + (double)usage.hblkhd;
}

/* A node takes 240 bytes, so a plan that kept each pass's graph would hold several times the bound. */
static void a_deep_plan_keeps_one_graph_and_is_freed_whole(void **state)
{
    (void)state;
    mf_script script;
    const char *text =
        OPENING "local x = mf.input('x', { batch, 32 })\n"
                "for i = 1, 100 do\n"
                "  x = x + nn.linear('linear' .. i, 32)(nn.layer_norm('norm' .. i)(x)):gelu()\n"
                "end\n"
                "return mf.model { loss = x:square():mean() }";
    assert_succeeds(load_text(&script, text, NULL, &error), error);
    const double before = allocated_bytes();
    mf_plan *plan =
        mf_plan_program(script.graph, MF_TRAIN, &(mf_settings){.isa = mf_best_isa(), .fuse = true}, &error);
    assert_succeeds(plan, error);
    const double held = allocated_bytes() - before, nodes = plan->graph->nodes.count;
    mf_free_plan(plan);
    const double left = allocated_bytes() - before;
    mf_close_script(&script);
    if (held == 0) /* a sanitizer's allocator does not say */
        skip();
    assert_in_range(held / nodes, 240, 2500);
    assert_true(left < held / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(programs_outlive_their_script_and_each_other),
        cmocka_unit_test(a_deep_plan_keeps_one_graph_and_is_freed_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
