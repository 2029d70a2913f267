/* Building, caching and loading. Each program here shows what it was built from in its kernel_count. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "backend/toolchain/cache.h"
#include "backend/toolchain/toolchain.h"
#include "base/pool.h"
#include "support/test.h"

#define PROGRAM(value)                  \
    "#include \"moonfuse/program.h\"\n" \
    "const mf_program probe = {.version = MF_PROGRAM_VERSION, .kernel_count = " value "};\n"

static mf_pool pool;
static mf_error error;
static const char *real_compiler;

static const mf_program *load(const char *text, mf_isa isa)
{
    return mf_build_and_load(&(mf_unit){.text = text, .symbol = "probe"}, &(mf_settings){.isa = isa}, &error);
}

static int value_of(const char *text)
{
    const mf_program *program = load(text, mf_best_isa());
    assert_succeeds(program, error);
    return program ? program->kernel_count : -1;
}

/* Makes $CC a script that runs `before` and then the real compiler. */
static void wrap_compiler(const char *version, const char *before)
{
    const char *script =
        mf_format(&pool, "#!/bin/bash\n[[ $1 = --version ]] && exec echo %s\n%s\nexec %s \"$@\"\n", version,
                  before, real_compiler);
    const char *path = scratch_file("compiler", script);
    assert_int_equal(chmod(path, 0700), 0);
    setenv("CC", path, true);
}

static int start_afresh(void **state)
{
    (void)state;
    static int count;
    setenv("MOONFUSE_CACHE", scratch_path(mf_format(&pool, "it's a $cache %d", count++)), true);
    setenv("CC", real_compiler, true);
    unsetenv("MOONFUSE_CFLAGS");
    unsetenv("MOONFUSE_HOME");
    return 0;
}

/* Loads the programs whose values are the digits, and checks them. */
static void load_together(const char *digits)
{
    const int count = (int)strlen(digits);
    mf_unit *units = MF_NEW(&pool, mf_unit, count);
    mf_loaded_unit *loaded = MF_NEW(&pool, mf_loaded_unit, count);
    for (int at = 0; at < count; at++)
        units[at] = (mf_unit){mf_format(&pool, PROGRAM("%c"), digits[at]), .symbol = "probe"};
    assert_succeeds(mf_load_units(units, count, &(mf_settings){.isa = mf_best_isa()}, loaded, &error), error);
    for (int at = 0; at < count; at++)
        assert_int_equal(((const mf_program *)loaded[at].address)->kernel_count, digits[at] - '0');
    mf_unload_units(loaded, count);
}

static void only_the_missing_units_are_compiled_and_each_once(void **state)
{
    (void)state;
    const char *log = scratch_path("compiled");
    wrap_compiler("1", mf_format(&pool,
                                 "for word; do [[ $word = *.c ]] && grep -o 'count = .' \"$word\"; done |\n"
                                 "  cut -c 9 | sort | xargs >>'%s'",
                                 log));
    load_together("01230");
    load_together("3415");
    load_together("502");
    char *runs = mf_read_file(log, NULL, &error);
    assert_string_equal(runs, "0 1 2 3\n4 5\n");
    free(runs);
}

static void the_same_source_is_compiled_once(void **state)
{
    (void)state;
    wrap_compiler("1", "");
    assert_int_equal(value_of(PROGRAM("2")), 2);
    wrap_compiler("1", "exit 1");
    assert_int_equal(value_of(PROGRAM("2")), 2);
    assert_null(load(PROGRAM("3"), mf_best_isa()));
}

static void other_flags_or_another_compiler_compile_again(void **state)
{
    (void)state;
    setenv("MOONFUSE_CFLAGS", "-DK=2", true);
    assert_int_equal(value_of(PROGRAM("K")), 2);
    setenv("MOONFUSE_CFLAGS", " -g  -DK=3", true);
    assert_int_equal(value_of(PROGRAM("K")), 3);

    wrap_compiler("1", "set -- -DV=4 \"$@\"");
    assert_int_equal(value_of(PROGRAM("V")), 4);
    wrap_compiler("2", "set -- -DV=5 \"$@\"");
    assert_int_equal(value_of(PROGRAM("V")), 5);
}

static void each_instruction_set_gets_its_own_code_or_a_refusal(void **state)
{
    (void)state;
    for (int at = 0; at < MF_ISA_COUNT; at++) {
        mf_isa isa = MF_NEON;
        assert_true(mf_parse_isa(mf_isa_name((mf_isa)at), &isa, &error));
        const mf_program *program = load("#include \"moonfuse/kernel.h\"\n" PROGRAM("MF_LANES"), isa);
        assert_int_equal(program != NULL, mf_isa_runs_here(isa));
        if (program)
            assert_int_equal(program->kernel_count, mf_isa_lanes((mf_isa)at));
        else
            assert_contains(error.message, "use --isa");
    }
}

static void a_changed_header_compiles_again(void **state)
{
    (void)state;
    const char *text = "#include \"moonfuse/kernel.h\"\nconst struct { int version, rest[63]; } probe = {K};";
    setenv("MOONFUSE_HOME", scratch_path("[home]"), true);
    assert_null(load(text, mf_best_isa()));
    assert_contains(error.message, "MOONFUSE_HOME");

    assert_true(mf_make_folders(scratch_path("[home]/runtime/include/moonfuse/kernel"), &error));
    assert_true(mf_make_folders(scratch_path("[home]/runtime/include/moonfuse/routines"), &error));
    scratch_file("[home]/runtime/include/moonfuse/kernel.h", "#include \"moonfuse/kernel/k.h\"\n");
    const char *header = "[home]/runtime/include/moonfuse/kernel/k.h";
    scratch_file(header, mf_format(&pool, "#define K %d\n", MF_PROGRAM_VERSION));
    assert_succeeds(load(text, mf_best_isa()), error);
    scratch_file(header, "#define K 0\n");
    assert_null(load(text, mf_best_isa()));
    assert_contains(error.message, "another version of Moonfuse");
}

#define LINKS_ROUTINES                                                             \
    "#include \"moonfuse/kernel.h\"\n"                                             \
    "#ifdef MF_LINKS_ROUTINES\n#define LINKS 1\n#else\n#define LINKS 0\n#endif\n"  \
    "const struct { mf_program program; bool (*routine)(mf_block *); } probe = \n" \
    "    {{.version = MF_PROGRAM_VERSION, .kernel_count = LINKS}, mf_next_block};\n"

static void built_routines_are_called_unless_the_headers_have_changed(void **state)
{
    (void)state;
    for (int isa = 0; isa < MF_ISA_COUNT; isa++)
        for (int precision = MF_FLOAT; mf_isa_runs_here(isa) && precision <= MF_BFLOAT16; precision++) {
            const mf_program *program =
                mf_build_and_load(&(mf_unit){LINKS_ROUTINES, .symbol = "probe"},
                                  &(mf_settings){.isa = isa, .precision = precision}, &error);
            assert_succeeds(program, error);
            assert_int_equal(program ? program->kernel_count : -1, 1);
        }

    const char *home = scratch_path("moved");
    assert_int_equal(system(mf_format(&pool, "mkdir '%1$s' && cp -r --parents runtime/include '%1$s'", home)),
                     0);
    setenv("MOONFUSE_HOME", home, true);
    assert_int_equal(value_of(LINKS_ROUTINES), 1);
    scratch_file("moved/runtime/include/moonfuse/kernel/new.h", "/* an edit */");
    assert_int_equal(value_of(LINKS_ROUTINES), 0);
}

static pid_t build_in_child(const char *text)
{
    const pid_t child = fork();
    if (child == 0) {
        const mf_program *program = load(text, mf_best_isa());
        _exit(program ? program->kernel_count : 1);
    }
    return child;
}

static int wait_for(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static void a_killed_process_does_not_harm_those_that_share_its_cache(void **state)
{
    (void)state;
    wrap_compiler("1", "if [[ $DIE ]]; then\n"
                       "  while [[ $1 != -o ]]; do shift; done\n"
                       "  echo half >\"$2\"; kill -KILL $PPID; exit\n"
                       "fi");
    setenv("DIE", "yes", true);
    pid_t children[4] = {build_in_child(PROGRAM("7"))};
    unsetenv("DIE");
    assert_int_equal(wait_for(children[0]), -SIGKILL);
    for (int at = 1; at < 4; at++)
        children[at] = build_in_child(PROGRAM("7"));
    for (int at = 1; at < 4; at++)
        assert_int_equal(wait_for(children[at]), 7);
    assert_int_equal(value_of(PROGRAM("7")), 7);
}

static void a_damaged_entry_is_built_again(void **state)
{
    (void)state;
    wrap_compiler("1", "while [[ $1 != -o ]]; do shift; done; echo junk >\"$2\"; exit");
    assert_int_equal(wait_for(build_in_child(PROGRAM("7"))), 1);
    wrap_compiler("1", "");
    assert_int_equal(value_of(PROGRAM("7")), 7);
}

static int count_entries(const char *pattern, glob_t *found)
{
    assert_int_equal(glob(mf_join_path(getenv("MOONFUSE_CACHE"), pattern).text, 0, NULL, found), 0);
    return (int)found->gl_pathc;
}

/* As a power cut may leave them. The loader would crash on an image of the second length. */
static void entries_that_were_cut_short_are_built_again(void **state)
{
    (void)state;
    static const struct {
        const char *pattern;
        off_t size_bytes;
    } cuts[] = {{"*.compiled", 0}, {"*.compiled", 5000}, {"*.link", 20}};
    load_together("7");
    for (int at = 0; at < MF_LENGTH(cuts); at++) {
        glob_t found;
        assert_int_equal(count_entries(cuts[at].pattern, &found), 1);
        assert_int_equal(truncate(found.gl_pathv[0], cuts[at].size_bytes), 0);
        globfree(&found);
        load_together("7");
    }
}

/* Takes no room on the disk. */
static mf_path large_file(const char *name, time_t age_seconds)
{
    const mf_path path = mf_join_path(getenv("MOONFUSE_CACHE"), name);
    const struct timespec used = {.tv_sec = time(NULL) - age_seconds};
    assert_true(mf_make_folders(getenv("MOONFUSE_CACHE"), &error) && mf_write_file(path.text, "", 0, &error));
    assert_int_equal(truncate(path.text, MF_CACHE_LIMIT_BYTES / 5 * 2), 0);
    assert_int_equal(utimensat(AT_FDCWD, path.text, (struct timespec[]){used, used}, 0), 0);
    return path;
}

static void the_cache_drops_only_its_own_oldest_entries(void **state)
{
    (void)state;
    const mf_path foreign = large_file("notes.c", 90000);
    const mf_path reused = large_file("00000000000000000000000000000001.link", 80000);
    const mf_path oldest = large_file("00000000000000000000000000000002.so.abcdef", 70000);
    const mf_path newer = large_file("00000000000000000000000000000003.compiled", 60000);
    mf_follow_link(getenv("MOONFUSE_CACHE"), (mf_cache_key){{0, 1}}, &(mf_cache_key){0});
    assert_int_equal(value_of(PROGRAM("1")), 1);
    assert_false(mf_exists(oldest.text));
    assert_true(mf_exists(foreign.text) && mf_exists(reused.text) && mf_exists(newer.text));
}

/* As two MPIs' compilers do, these differ only in the header that they find. */
static void a_plugin_is_built_again_for_another_foreign_header(void **state)
{
    (void)state;
    for (int value = 1; value <= 2; value++) {
        const char *folder = scratch_path(mf_format(&pool, "mpi%d", value));
        assert_succeeds(mf_make_folders(folder, &error), error);
        scratch_file(mf_format(&pool, "mpi%d/kind.h", value), mf_format(&pool, "#define K %d\n", value));
        wrap_compiler("1", mf_format(&pool, "set -- -I'%s' \"$@\"", folder));
        const mf_program *plugin =
            mf_build_plugin("#include <kind.h>\n" PROGRAM("K"), "probe", getenv("CC"), "kind.h", &error);
        assert_succeeds(plugin, error);
        assert_int_equal(plugin ? plugin->kernel_count : 0, value);
    }
}

/* The wrapper stands for two machines, on which one flag means two things. */
static void native_code_is_not_shared_between_processors(void **state)
{
    (void)state;
    setenv("MOONFUSE_CFLAGS", "-DTUNED_FOR=native", true);
    for (int value = 1; value <= 2; value++) {
        wrap_compiler("1", mf_format(&pool, "set -- -DK=%d \"$@\"", value));
        assert_int_equal(value_of(PROGRAM("K")), value);
    }
}

static void failures_name_their_cause(void **state)
{
    (void)state;
    assert_null(load(PROGRAM("undeclared_name"), mf_best_isa()));
    assert_contains(error.message, "undeclared_name");

    setenv("MOONFUSE_CACHE", mf_join_path(scratch_file("plain-file", ""), "cache").text, true);
    assert_null(load(PROGRAM("1"), mf_best_isa()));
    assert_contains(error.message, "plain-file");
    assert_contains(error.message, "Set MOONFUSE_CACHE");

    setenv("CC", "no-such-compiler", true);
    assert_null(load(PROGRAM("1"), mf_best_isa()));
    assert_contains(error.message, "C compiler \"no-such-compiler\"");
    assert_contains(error.message, "apt install gcc");
}

int main(void)
{
    real_compiler = mf_format(&pool, "%s", getenv("CC") ? getenv("CC") : "cc");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(only_the_missing_units_are_compiled_and_each_once, start_afresh),
        cmocka_unit_test_setup(the_same_source_is_compiled_once, start_afresh),
        cmocka_unit_test_setup(other_flags_or_another_compiler_compile_again, start_afresh),
        cmocka_unit_test_setup(each_instruction_set_gets_its_own_code_or_a_refusal, start_afresh),
        cmocka_unit_test_setup(a_changed_header_compiles_again, start_afresh),
        cmocka_unit_test_setup(built_routines_are_called_unless_the_headers_have_changed, start_afresh),
        cmocka_unit_test_setup(a_killed_process_does_not_harm_those_that_share_its_cache, start_afresh),
        cmocka_unit_test_setup(a_damaged_entry_is_built_again, start_afresh),
        cmocka_unit_test_setup(entries_that_were_cut_short_are_built_again, start_afresh),
        cmocka_unit_test_setup(the_cache_drops_only_its_own_oldest_entries, start_afresh),
        cmocka_unit_test_setup(a_plugin_is_built_again_for_another_foreign_header, start_afresh),
        cmocka_unit_test_setup(native_code_is_not_shared_between_processors, start_afresh),
        cmocka_unit_test_setup(failures_name_their_cause, start_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
