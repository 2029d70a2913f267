#include "backend/toolchain/c_compiler.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/toolchain/toolchain.h"

enum { OUTPUT_BYTES = 3000 }; /* of the compiler's own words, which must fit in an mf_error */

typedef MF_LIST(const char *) word_list;

/* Processes */

static word_list split_words(mf_pool *pool, const char *text)
{
    word_list words = {0};
    char *rest = mf_format(pool, "%s", text);
    for (const char *word; (word = strtok_r(rest, " \t", &rest));)
        MF_PUSH(pool, words, word);
    return words;
}

static bool fail_to_run(const mf_c_compiler *compiler, const char *cause, mf_error *error)
{
    return mf_fail(error,
                   "cannot run the C compiler \"%s\": %s\n"
                   "  Moonfuse compiles each graph. Install one (apt install gcc), or set CC to its path",
                   compiler->command, cause);
}

static bool start(const mf_c_compiler *compiler, word_list command, mf_process *child, mf_error *error)
{
    MF_PUSH(compiler->pool, command, NULL);
    child->output = memfd_create("compiler output", MFD_CLOEXEC);
    if (child->output < 0)
        return fail_to_run(compiler, strerror(errno), error);
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    int failure = posix_spawn_file_actions_adddup2(&streams, child->output, STDOUT_FILENO);
    if (failure == 0)
        failure = posix_spawn_file_actions_adddup2(&streams, child->output, STDERR_FILENO);
    if (failure == 0)
        failure = posix_spawnp(&child->id, command.items[0], &streams, NULL, (char **)command.items, environ);
    posix_spawn_file_actions_destroy(&streams);
    if (failure == 0)
        return true;
    close(child->output);
    child->id = 0;
    return fail_to_run(compiler, strerror(failure), error);
}

static bool read_output(const mf_process *child, off_t first, char output[OUTPUT_BYTES])
{
    const ssize_t size_bytes = pread(child->output, output, OUTPUT_BYTES - 1, first);
    output[size_bytes > 0 ? size_bytes : 0] = '\0';
    return size_bytes > 0;
}

/* Waits, and says whether it succeeded. All that it printed goes into the key, if there is one. */
static bool finish(mf_process *child, char output[OUTPUT_BYTES], mf_cache_key *key)
{
    int status = -1;
    while (waitpid(child->id, &status, 0) < 0 && errno == EINTR)
        continue;
    for (off_t at = 0; key && read_output(child, at, output); at += OUTPUT_BYTES - 1)
        mf_add_to_key(key, output);
    read_output(child, 0, output);
    if (WIFSIGNALED(status))
        snprintf(output, OUTPUT_BYTES, "%s", strsignal(WTERMSIG(status)));
    close(child->output);
    child->id = 0;
    return status == 0;
}

/* The compiler's identity */

/* Adds the compiler's answer to the key. */
static bool ask(mf_c_compiler *compiler, const char *question, mf_error *error)
{
    mf_pool *pool = compiler->pool;
    mf_process child = {0};
    char answer[OUTPUT_BYTES];
    return start(compiler, split_words(pool, mf_format(pool, "%s %s", compiler->command, question)), &child,
                 error) &&
           (finish(&child, answer, &compiler->key) ||
            fail_to_run(compiler, *answer ? answer : "it did not tell its version", error));
}

/* Its version is not always enough. The compilers of two MPIs have one name and one version, and
 * -march=native means something else on each machine that shares the cache. */
static bool identify(mf_c_compiler *compiler, mf_error *error)
{
    mf_pool *pool = compiler->pool;
    const char *flags = mf_setting("MOONFUSE_CFLAGS", ""), *header = compiler->foreign_header;
    const bool is_native = strstr(flags, "native") || strstr(compiler->command, "native");
    return ask(compiler, "--version", error) &&
           (!is_native || ask(compiler, mf_format(pool, "%s -E -dM -x c /dev/null", flags), error)) &&
           (!header || ask(compiler, mf_format(pool, "-E -dD -include %s -x c /dev/null", header), error));
}

/* Headers and routines */

static int is_header(const struct dirent *file)
{
    return fnmatch("*.h", file->d_name, FNM_PERIOD) == 0;
}

static bool list_headers(mf_pool *pool, const char *folder_in_home, word_list *paths, mf_error *error)
{
    const mf_path folder = mf_join_path(mf_home(), folder_in_home);
    struct dirent **files = NULL;
    const int count = scandir(folder.text, &files, is_header, NULL);
    for (int at = 0; at < count; at++) {
        MF_PUSH(pool, *paths, mf_format(pool, "%s/%s", folder.text, files[at]->d_name));
        free(files[at]);
    }
    free(files);
    return count >= 0 || mf_fail(error, "%s: %s; set MOONFUSE_HOME to Moonfuse's source folder", folder.text,
                                 strerror(errno));
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The texts of all the headers that generated code may include, in the order of their paths; or NULL. */
static const char *read_headers(mf_pool *pool, mf_error *error)
{
    word_list paths = {0};
    bool ok = list_headers(pool, "runtime/include/moonfuse", &paths, error) &&
              list_headers(pool, "runtime/include/moonfuse/kernel", &paths, error) &&
              list_headers(pool, "runtime/include/moonfuse/routines", &paths, error);
    if (paths.items)
        qsort(paths.items, (size_t)paths.count, sizeof *paths.items, by_bytes);
    mf_text all;
    FILE *out = mf_start_text(&all);
    for (int at = 0; ok && at < paths.count; at++) {
        char *text = mf_read_file(paths.items[at], NULL, error);
        ok = text != NULL;
        fputs(ok ? text : "", out);
        free(text);
    }
    const char *texts = mf_finish_text(pool, &all);
    return ok ? texts : NULL;
}

/* The library holds the headers that it was built from (cmake/stamp_routines.cmake). Headers that were edited
 * after the library was built may lay out a struct differently, so it is then left alone. An image names the
 * library without its folder, and finds it because it is loaded already. */
static void load_routines(mf_c_compiler *compiler, const char *headers)
{
    compiler->routines_path = mf_format(compiler->pool, "%s/libmoonfuse_routines_%s.so", mf_program_folder(),
                                        compiler->routines_name);
    compiler->routines = dlopen(compiler->routines_path, RTLD_NOW | RTLD_LOCAL);
    const char *stamp = compiler->routines ? dlsym(compiler->routines, "mf_routines_stamp") : NULL;
    if (!stamp || strcmp(stamp, headers) != 0)
        mf_close_c_compiler(compiler);
}

/* Commands */

/* Kernels have their vectors already, and the processor orders their instructions. Without those two passes
 * GCC is a tenth quicker. Clang has no second one, and would say so. */
#define QUICK_FLAGS "-fno-tree-vectorize -fno-schedule-insns2 -Wno-ignored-optimization-argument"

/* The command, less its paths. */
static const char *general_command(const mf_c_compiler *compiler)
{
    return mf_format(compiler->pool, "%s " MF_KERNEL_FLAGS " " QUICK_FLAGS " -shared -pipe %s %s %s",
                     compiler->command, compiler->routines ? "-DMF_LINKS_ROUTINES" : "", compiler->isa_flags,
                     mf_setting("MOONFUSE_CFLAGS", ""));
}

bool mf_open_c_compiler(mf_c_compiler *compiler, mf_error *error)
{
    const char *headers = identify(compiler, error) ? read_headers(compiler->pool, error) : NULL;
    if (!headers)
        return false;
    if (compiler->routines_name)
        load_routines(compiler, headers);
    mf_add_to_key(&compiler->key, headers);
    mf_add_to_key(&compiler->key, general_command(compiler));
    return true;
}

void mf_close_c_compiler(mf_c_compiler *compiler)
{
    if (compiler->routines)
        dlclose(compiler->routines);
    compiler->routines = NULL;
}

bool mf_start_compiling(const mf_c_compiler *compiler, const char *source, const char *library,
                        mf_process *child, mf_error *error)
{
    mf_pool *pool = compiler->pool;
    word_list command = split_words(pool, general_command(compiler));
    MF_PUSH(pool, command, mf_format(pool, "-I%s/runtime/include", mf_home()));
    MF_PUSH(pool, command, source);
    if (compiler->routines)
        MF_PUSH(pool, command, compiler->routines_path);
    MF_PUSH(pool, command, "-o");
    MF_PUSH(pool, command, library);
    MF_PUSH(pool, command, "-lm");
    return start(compiler, command, child, error);
}

bool mf_finish_compiling(const mf_c_compiler *compiler, const char *source, mf_process *child,
                         mf_error *error)
{
    char output[OUTPUT_BYTES];
    return finish(child, output, NULL) ||
           mf_fail(error, "the C compiler \"%s\" failed on %s:\n%s", compiler->command, source, output);
}
