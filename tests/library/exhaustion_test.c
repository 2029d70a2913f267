/* Fails the library's allocations one after another. Each call must then give an error or its usual result,
 * and leave nothing behind.
 *
 * A call allocates up to a million times, mostly from the same few places. So a place, which is an
 * allocation's caller and its depth on the stack, fails only where it is first reached. The suite tries each
 * caller's first place, and an even sample of the rest; with the argument `all`, this tries every one. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "library/host.h"
#include "moonfuse/files.h"

/* The allocator */

enum { MOST_PLACES = 1 << 13, NEVER = -1 };

static _Thread_local bool is_armed;
static uintptr_t places[2 * MOST_PLACES]; /* a hash set */
static const void *callers[MOST_PLACES];  /* of each place, in the order that they were reached */
static int place_count, failing_place;
static bool keeps_failing; /* from that place on, as if the reserve were of no help either */
static long refusals;
static _Atomic long live_blocks;

#define EARLY __attribute__((no_sanitize("address", "undefined"))) /* it may run before they have started */

/* The loader and OpenSSL keep a few blocks of their own when they fail. */
EARLY static bool is_beyond_reach(const void *caller)
{
    Dl_info found;
    return dladdr(caller, &found) &&
           (strstr(found.dli_fname, "/ld-") || strstr(found.dli_fname, "/libcrypto"));
}

EARLY static bool fails(const void *caller, const void *frame)
{
    if (!is_armed || place_count == MOST_PLACES)
        return false;
    const uintptr_t place = (uintptr_t)caller * 0x9E3779B1U + (uintptr_t)frame;
    size_t slot = (place >> 4) % (2 * MOST_PLACES - 1);
    while (places[slot] && places[slot] != place)
        slot = (slot + 1) % (2 * MOST_PLACES - 1);
    const bool is_new = !places[slot], has_failed = failing_place != NEVER && place_count > failing_place;
    places[slot] = place;
    if (is_new)
        callers[place_count++] = caller;
    if (!(has_failed ? keeps_failing : is_new && place_count - 1 == failing_place) || is_beyond_reach(caller))
        return false;
    refusals++;
    errno = ENOMEM;
    return true;
}

#define FAILS fails(__builtin_return_address(0), __builtin_frame_address(0))

/* AddressSanitizer's allocator if it is there, and otherwise the C library's. */
// NOLINTBEGIN(bugprone-reserved-identifier)
#define DECLARE(type, name, ...)     \
    type __libc_##name(__VA_ARGS__); \
    __attribute__((weak)) type __interceptor_##name(__VA_ARGS__)
#define REAL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
DECLARE(void *, malloc, size_t);
DECLARE(void *, calloc, size_t, size_t);
DECLARE(void *, realloc, void *, size_t);
DECLARE(void *, memalign, size_t, size_t);
DECLARE(void, free, void *);
__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);
__attribute__((weak)) void __lsan_disable(void);
__attribute__((weak)) void __lsan_enable(void);

static bool has_leak_sanitizer(void)
{
    return __lsan_disable != NULL;
}

static void allow_leaks(bool allowed)
{
    if (has_leak_sanitizer())
        (allowed ? __lsan_disable : __lsan_enable)();
}
// NOLINTEND(bugprone-reserved-identifier)

EARLY static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

EARLY void *malloc(size_t size)
{
    return FAILS ? NULL : counted(REAL(malloc)(size));
}

EARLY void *calloc(size_t nmemb, size_t size)
{
    return FAILS ? NULL : counted(REAL(calloc)(nmemb, size));
}

EARLY void *realloc(void *ptr, size_t size)
{
    if (FAILS)
        return NULL;
    return ptr ? REAL(realloc)(ptr, size) : counted(REAL(malloc)(size));
}

EARLY int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = FAILS ? NULL : counted(REAL(memalign)(alignment, size));
    return *memptr ? 0 : ENOMEM;
}

EARLY void free(void *ptr)
{
    live_blocks -= ptr != NULL;
    REAL(free)(ptr);
}

/* Trials */

static moonfuse_error error;
static bool tries_all;
static bool holds_garbage; /* an open model does, until Lua collects it */
static const char *trained, *retrained;
static moonfuse_graph *graph;
static moonfuse_model *model;

/* It makes calls, and if they succeed writes what they gave. It frees all that it got. */
typedef struct {
    char text[1024];
} result;
typedef bool scenario(result *given);

static void disarm(void)
{
    is_armed = false;
}

static bool attempt(scenario *calls, int place, result *given)
{
    memset(places, 0, sizeof places);
    place_count = 0;
    failing_place = place;
    is_armed = true;
    const bool ok = calls(given);
    disarm();
    return ok;
}

static void try_place(scenario *calls, int place, const result *usual)
{
    result given = {""};
    const long blocks = live_blocks;
    const bool ok = attempt(calls, place, &given);
    if (ok ? strcmp(given.text, usual->text) != 0 : error.status == MOONFUSE_OK || !error.message[0])
        fail_msg("failing place %d gave \"%s\" and \"%s\", not \"%s\"", place, given.text, error.message,
                 usual->text);
    if (has_leak_sanitizer() || keeps_failing || holds_garbage || live_blocks <= blocks)
        return;
    const long blocks_after_one = live_blocks; /* the C library keeps some things from their first use */
    attempt(calls, place, &given);
    if (live_blocks > blocks_after_one)
        fail_msg("failing place %d leaks %ld blocks: %s", place, live_blocks - blocks_after_one,
                 error.message);
}

static bool is_first_of_its_caller(const void *const *all, int place)
{
    for (int earlier = 0; earlier < place; earlier++)
        if (all[earlier] == all[place])
            return false;
    return true;
}

static void try_places(scenario *calls, int sample)
{
    result usual = {""};
    for (int round = 0; round < 2; round++) /* the first fills the caches */
        assert_succeeds(attempt(calls, NEVER, &usual), error);
    const int count = place_count, stride = tries_all ? 1 : 1 + count / sample;
    refusals = 0;
    static const void *usual_callers[MOST_PLACES];
    memcpy((void *)usual_callers, (const void *)callers, sizeof callers);
    for (int place = 0; place < count; place++)
        if (place % stride == 0 || (!keeps_failing && is_first_of_its_caller(usual_callers, place)))
            try_place(calls, place, &usual);
    assert_true(refusals > 0);
    if (has_leak_sanitizer())
        assert_int_equal(__lsan_do_recoverable_leak_check(), 0);
}

/* Scenarios */

static bool take_text(char *text, result *given)
{
    const bool ok = text != NULL;
    snprintf(given->text + strlen(given->text), sizeof given->text - strlen(given->text), "%s",
             ok ? text : "");
    moonfuse_free(text);
    return ok;
}

static bool step_and_run(result *given)
{
    const moonfuse_tensor slope = {"slope", .data = &(float){1}};
    moonfuse_tensors *weights = NULL, *outputs = NULL;
    const bool ok = moonfuse_set_weights(graph, &slope, 1, &error) &&
                    moonfuse_step(graph, line_points, 2, NULL, &error) &&
                    (weights = moonfuse_get_weights(graph, &error)) &&
                    (outputs = moonfuse_run(graph, line_points, 1, &error));
    if (ok)
        snprintf(given->text, sizeof given->text, "%a %a",
                 *(const float *)moonfuse_list_tensors(weights)->data,
                 *(const float *)moonfuse_list_tensors(outputs)->data);
    moonfuse_free_tensors(weights);
    moonfuse_free_tensors(outputs);
    return ok;
}

static bool compile_and_step(result *given)
{
    graph = moonfuse_compile(line_graph(), OPTIONS("threads=1"), NULL, &error);
    const bool ok = graph && step_and_run(given);
    moonfuse_close_graph(graph);
    return ok;
}

static bool predict_and_score(result *given)
{
    *given = (result){""};
    return take_text(moonfuse_predict(model, SENTENCE, NULL, &error), given) &&
           take_text(moonfuse_score(model, sentence_corpus(), NULL, NULL, &error), given);
}

static bool open_and_predict(result *given)
{
    *given = (result){""};
    model = moonfuse_open(trained, OPTIONS("threads=1"), NULL, &error);
    const bool ok = model && take_text(moonfuse_predict(model, SENTENCE, NULL, &error), given);
    moonfuse_close_model(model);
    return ok;
}

static bool train_into(const char *out)
{
    return moonfuse_train(SENTENCE_GRAPH, sentence_corpus(), out,
                          OPTIONS("threads=1", "epochs=1", "overwrite"), NULL, NULL, &error);
}

/* Its result is a hash of the model's files. */
static bool train(result *given)
{
    static const char *const names[] = {"model.json", "task.json", "weights.safetensors",
                                        "checkpoint.safetensors"};
    const bool ok = train_into(retrained);
    disarm();
    uint64_t hash = 0;
    for (size_t at = 0; ok && at < sizeof names / sizeof *names; at++) {
        size_t size_bytes = 0;
        char *bytes = mf_read_file(mf_join_path(retrained, names[at]).text, &size_bytes, &(mf_error){""});
        for (size_t byte = 0; bytes && byte < size_bytes; byte++)
            hash = 31 * hash + (unsigned char)bytes[byte];
        free(bytes);
    }
    snprintf(given->text, sizeof given->text, "%llx", (unsigned long long)hash);
    return ok;
}

/* Tests */

static void a_graph_outlasts_failed_calls(void **state)
{
    (void)state;
    assert_succeeds(graph = moonfuse_compile(line_graph(), OPTIONS("threads=1"), NULL, &error), error);
    try_places(step_and_run, MOST_PLACES);
    moonfuse_close_graph(graph);
}

static void a_model_outlasts_failed_calls(void **state)
{
    (void)state;
    result given;
    assert_succeeds(open_and_predict(&given), error);
    const long blocks = live_blocks;
    assert_succeeds(model = moonfuse_open(trained, OPTIONS("threads=1"), NULL, &error), error);
    holds_garbage = true;
    try_places(predict_and_score, 100);
    holds_garbage = false;
    assert_succeeds(predict_and_score(&given), error);
    moonfuse_close_model(model);
    assert_true(has_leak_sanitizer() || live_blocks <= blocks);
}

static void compiling_fails_cleanly(void **state)
{
    (void)state;
    try_places(compile_and_step, 30);
}

static void opening_fails_cleanly(void **state)
{
    (void)state;
    try_places(open_and_predict, 20);
}

static void training_fails_cleanly(void **state)
{
    (void)state;
    try_places(train, 10);
}

/* The limit is that much above what the process has now. Returns whether the calls succeeded. */
static bool try_with_room(scenario *calls, size_t room_bytes, const result *usual)
{
    malloc_trim(0);
    char *pages = mf_read_file("/proc/self/statm", NULL, &(mf_error){""});
    struct rlimit earlier, tight;
    getrlimit(RLIMIT_AS, &earlier);
    tight = (struct rlimit){strtoul(pages, NULL, 10) * (size_t)getpagesize() + room_bytes, earlier.rlim_max};
    free(pages);
    long blocks = live_blocks;
    result given = {""};
    setrlimit(RLIMIT_AS, &tight);
    bool ok = calls(&given);
    if (live_blocks > blocks) { /* as above */
        blocks = live_blocks;
        ok = calls(&given);
    }
    setrlimit(RLIMIT_AS, &earlier);
    if (live_blocks > blocks || (ok && strcmp(given.text, usual->text) != 0))
        fail_msg("with %zu bytes of room, %ld blocks are left, after \"%s\" and \"%s\"", room_bytes,
                 live_blocks - blocks, given.text, error.message);
    return ok;
}

/* qemu-user ignores them. */
static bool obeys_limits(void)
{
    struct rlimit earlier, found;
    getrlimit(RLIMIT_AS, &earlier);
    setrlimit(RLIMIT_AS, &(struct rlimit){earlier.rlim_cur - 1, earlier.rlim_max});
    getrlimit(RLIMIT_AS, &found);
    setrlimit(RLIMIT_AS, &earlier);
    return found.rlim_cur != earlier.rlim_cur;
}

/* From too little room for the library's reserve of 8 MiB, to enough for that and the work. */
static void a_real_limit_leaks_nothing(void **state)
{
    (void)state;
    if (has_leak_sanitizer() || !obeys_limits()) /* a sanitizer has all its address space from the start */
        skip();
    result usual = {""};
    assert_succeeds(train(&usual), error);
    assert_false(try_with_room(train, 4 << 20, &usual));
    for (size_t room_bytes = 8 << 20; room_bytes < 12 << 20; room_bytes += tries_all ? 64 << 10 : 512 << 10)
        try_with_room(train, room_bytes, &usual);
    assert_succeeds(try_with_room(train, 64 << 20, &usual), error);
}

/* A call that is abandoned may lose what its own functions held. */
static void calls_return_even_if_no_allocation_succeeds_again(void **state)
{
    *state = &may_leave_files;
    keeps_failing = true;
    allow_leaks(true);
    try_places(compile_and_step, 10);
    try_places(open_and_predict, 10);
    try_places(train, 10);
    allow_leaks(false);
    keeps_failing = false;
}

static int prepare(void **state)
{
    (void)state;
    pthread_atfork(NULL, NULL, disarm);
    trained = scratch_path("trained");
    retrained = scratch_path("retrained");
    assert_succeeds(train_into(trained) && train_into(retrained), error);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_watching, stop_watching)

int main(int argc, char **argv)
{
    tries_all = argc > 1 && strcmp(argv[1], "all") == 0;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    const struct CMUnitTest tests[] = {
        TEST(a_graph_outlasts_failed_calls),
        TEST(a_model_outlasts_failed_calls),
        TEST(compiling_fails_cleanly),
        TEST(opening_fails_cleanly),
        TEST(training_fails_cleanly),
        TEST(a_real_limit_leaks_nothing),
        TEST(calls_return_even_if_no_allocation_succeeds_again),
    };
    return cmocka_run_group_tests(tests, prepare, NULL);
}
