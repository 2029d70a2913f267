/* Generated code on a tensor of more than 2^31 elements, and the threads that it starts. */
#include <glob.h>
#include <sys/mman.h>

#include "graphs/settings.h"
#include "moonfuse/runner.h"
#include "script/scripts.h"

/* Runs a graph that has no inputs, at two threads, and gives the first element of its output "y". */
static double run_text(const char *text, const mf_settings *settings, mf_tensors *weights)
{
    mf_script script;
    mf_error error;
    const mf_program *program = NULL;
    assert_succeeds(load_text(&script, text, NULL, &error), error);
    assert_succeeds(mf_compile(script.graph, &(mf_purpose){MF_INFER}, 1, settings, &program, &error), error);
    assert_succeeds(mf_init_weights(weights, program, 1, &error), error);
    mf_runner runner;
    mf_batch batch = {.counts = program->counts};
    assert_succeeds(mf_open_runner(&runner, program, weights, 2, &error), error);
    assert_succeeds(mf_run_step(&runner, &batch, &error), error);
    const double result = mf_element(mf_find_tensor(&runner.outputs.columns, "y"), 0);
    mf_close_runner(&runner);
    mf_free_batch(&batch);
    mf_close_script(&script);
    return result;
}

static size_t thread_count(void)
{
    glob_t found;
    assert_int_equal(glob("/proc/self/task/*", 0, NULL, &found), 0);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void library_products_and_kernels_share_one_pool_of_threads(void **state)
{
    (void)state;
    const char *text = OPENING "local w = mf.parameter('w', { 512, 512 }, 1)\n"
                               "return mf.model { outputs = { y = w:matmul(w):tanh():matmul(w) } }";
    mf_settings settings = test_settings(true);
    settings.blas = MF_BLAS_ALWAYS;
    mf_tensors weights = {0};
    const size_t before = thread_count();
    assert_float_equal(run_text(text, &settings, &weights), 512, 1e-3);
    assert_int_equal(thread_count(), before + 1);
    mf_free_tensors(&weights);
}

/* Only the pages that are touched take memory. */
static void offsets_past_32_bits_reach_the_right_row(void **state)
{
    (void)state;
    const int64_t rows = 70000, width = 32768;
    const size_t size_bytes = (size_t)(rows * width) * sizeof(float) + MF_ALIGNMENT;
    float *data =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED)
        skip();
    data[2293727232 + 5] = 3;
    const mf_tensor table = {
        .name = "table", .shape = {2, {rows, width}}, .count = rows * width, .data = data};
    const char *text = OPENING "local w = mf.parameter('table', { 70000, 32768 })\n"
                               "local last = mf.parameter('last', { 2 }, 69999):int()\n"
                               "local y = w:gather(0, last):sum() + w:slice(0, -3):sum() * 10\n"
                               "return mf.model { outputs = { y = y } }";
    for (int fuse = 0; fuse <= 1; fuse++) {
        mf_error error;
        mf_tensors weights = {0};
        const mf_settings settings = test_settings(fuse);
        assert_succeeds(mf_share_tensor(&weights, &table, &error), error);
        assert_float_equal(run_text(text, &settings, &weights), 36, 0);
        mf_free_tensors(&weights);
    }
    munmap(data, size_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(library_products_and_kernels_share_one_pool_of_threads), /* before any pool exists */
        cmocka_unit_test(offsets_past_32_bits_reach_the_right_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
