/* Launches that touch the same memory are in order. A run shows a race only if it happens to lose it. */
#include <glob.h>

#include "backend/cuda/cuda.h"
#include "data/text/text.h"
#include "script/script.h"
#include "support/test.h"

/* before[later * count + earlier]: whether streams and waits put them in that order. */
static bool *find_order(mf_pool *pool, const mf_cuda_program *program)
{
    const ptrdiff_t count = program->launch_count;
    bool *before = MF_NEW(pool, bool, count *count);
    for (int later = 0; later < count; later++) {
        const mf_launch *launch = &program->launches[later];
        for (int earlier = 0; earlier < later; earlier++) {
            bool follows = program->launches[earlier].stream == launch->stream;
            for (int k = 0; k < launch->wait_count; k++)
                follows |= launch->waits[k] == earlier;
            for (int at = 0; follows && at <= earlier; at++)
                before[later * count + at] |= at == earlier || before[earlier * count + at];
        }
    }
    return before;
}

static bool share_memory(const mf_plan *plan, int first, int second)
{
    if (first < 0 || second < 0)
        return false;
    const mf_buffer *a = &plan->buffers.items[first], *b = &plan->buffers.items[second];
    return a == b || (mf_is_in_arena(a) && mf_is_in_arena(b) && a->slot == b->slot);
}

static bool must_follow(const mf_plan *plan, const mf_launch *earlier, const mf_launch *later)
{
    if (earlier->kernel < plan->first_update && later->kernel >= plan->first_update)
        return true;
    const bool watches[] = {earlier->function && plan->kernels.items[earlier->kernel].product.by_library,
                            later->function && plan->kernels.items[later->kernel].product.by_library};
    MF_EACH (mf_argument, a, plan->kernels.items[earlier->kernel].arguments)
        MF_EACH (mf_argument, b, plan->kernels.items[later->kernel].arguments) {
            const bool used = (a->written || !watches[0]) && (b->written || !watches[1]);
            const bool written = (a->written && !watches[0]) || (b->written && !watches[1]);
            if (used && written && share_memory(plan, a->buffer, b->buffer))
                return true;
        }
    return false;
}

/* Gives the number of pairs that may run side by side. */
static int check_graph(const char *path)
{
    mf_error error;
    mf_script script;
    assert_succeeds(
        mf_load_script(&script,
                       &(mf_script_request){.path = path, .library = "graphs", .modules = mf_text_modules},
                       &error),
        error);
    const mf_settings settings = {.device = MF_CUDA, .fuse = true};
    const mf_plan *plan =
        mf_plan_program(script.graph, script.graph->updates.count ? MF_TRAIN : MF_INFER, &settings, &error);
    assert_succeeds(plan, error);
    const mf_source_text source = mf_start_source(plan, &script.pool, NULL);
    const mf_cuda_program program = mf_list_launches(&source);
    const bool *before = find_order(&script.pool, &program);
    int free_pairs = 0;
    for (int later = 1; later < program.launch_count; later++)
        for (int earlier = 0; earlier < later; earlier++) {
            if (before[later * program.launch_count + earlier])
                continue;
            if (earlier == 0 || must_follow(plan, &program.launches[earlier], &program.launches[later]))
                fail_msg("%s: launch %d may overtake launch %d", path, later + 1, earlier + 1);
            free_pairs++;
        }
    mf_close_script(&script);
    return free_pairs;
}

static void no_launch_overtakes_one_that_it_needs(void **state)
{
    (void)state;
    glob_t graphs;
    assert_int_equal(glob("graphs/*.lua", 0, NULL, &graphs), 0);
    int free_pairs = check_graph("tests/graphs/random.lua");
    for (size_t at = 0; at < graphs.gl_pathc; at++)
        free_pairs += check_graph(graphs.gl_pathv[at]);
    globfree(&graphs);
    assert_true(free_pairs > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_launch_overtakes_one_that_it_needs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
