/* Runs the C compiler on generated code, and loads what it makes. No shell is involved. */
#include "backend/toolchain/toolchain.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/toolchain/cache.h"
#include "base/pool.h"
#include "moonfuse/threads.h"

enum { OUTPUT_BYTES = 3000 }; /* of the compiler's own words, which must fit in an mf_error */

typedef MF_LIST(const char *) word_list;

typedef struct {
    pid_t id;   /* 0 if it is not running */
    int output; /* a file in memory, which takes both of its streams */
} process;

typedef struct {
    mf_pool pool;
    const char *compiler, *isa_flags;
    const char *foreign_header; /* if not NULL, which of its kind the compiler finds is part of the key */
    mf_path cache;
    mf_cache_key key; /* of the compiler and the headers */
} toolchain;

/* The building of one source. */
typedef struct {
    mf_path source, library;
    mf_path unfinished; /* where the compiler writes the library */
    process compiler;
} job;

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && value[strspn(value, " \t")] ? value : otherwise;
}

/* Where the command was installed, found from its own place so that a prefix can be moved; or NULL. */
static const char *installed_prefix(void)
{
    static const char ending[] = "/" MF_PROGRAM_FOLDER "/moonfuse";
    static char path[PATH_MAX];
    const size_t length = realpath("/proc/self/exe", path) ? strlen(path) : 0,
                 prefix = length - strlen(ending);
    if (length < strlen(ending) || strcmp(path + prefix, ending) != 0)
        return NULL;
    path[prefix] = '\0';
    return path;
}

static const char *own_folder(mf_path *kept, const char *installed, const char *built)
{
    const char *prefix = kept->text[0] ? NULL : installed_prefix();
    if (!kept->text[0])
        snprintf(kept->text, sizeof kept->text, "%s%s%s", prefix ? prefix : built, prefix ? "/" : "",
                 prefix ? installed : "");
    return kept->text;
}

const char *mf_home(void)
{
    static mf_path folder;
    return setting("MOONFUSE_HOME", own_folder(&folder, MF_DATA_FOLDER, MF_SOURCE_FOLDER));
}

const char *mf_program_folder(void)
{
    static mf_path folder;
    return setting("MOONFUSE_BUILD", own_folder(&folder, MF_PROGRAM_FOLDER, MF_BUILD_FOLDER));
}

static void add_words(mf_pool *pool, word_list *words, const char *text)
{
    char *rest = mf_format(pool, "%s", text);
    for (const char *word; (word = strtok_r(rest, " \t", &rest));)
        MF_PUSH(pool, *words, word);
}

static bool fail_to_run(const toolchain *tools, const char *cause, mf_error *error)
{
    return mf_fail(error,
                   "cannot run the C compiler \"%s\": %s\n"
                   "  Moonfuse compiles each graph. Install one (apt install gcc), or set CC to its path",
                   tools->compiler, cause);
}

static bool start_compiler(toolchain *tools, word_list command, process *child, mf_error *error)
{
    child->output = memfd_create("compiler output", MFD_CLOEXEC);
    if (child->output < 0)
        return fail_to_run(tools, strerror(errno), error);
    MF_PUSH(&tools->pool, command, NULL);
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, child->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&streams, child->output, STDERR_FILENO);
    const char *name = command.items[0];
    const int failure = posix_spawnp(&child->id, name, &streams, NULL, (char **)command.items, environ);
    posix_spawn_file_actions_destroy(&streams);
    if (failure == 0)
        return true;
    close(child->output);
    child->id = 0;
    return fail_to_run(tools, strerror(failure), error);
}

static bool read_output(const process *child, off_t start, char output[OUTPUT_BYTES])
{
    const ssize_t size_bytes = pread(child->output, output, OUTPUT_BYTES - 1, start);
    output[size_bytes > 0 ? size_bytes : 0] = '\0';
    return size_bytes > 0;
}

/* Waits, and says whether it succeeded. All that it printed goes into the key, if there is one. */
static bool finish(process *child, char output[OUTPUT_BYTES], mf_cache_key *key)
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

/* Adds the compiler's answer to the key. */
static bool ask_compiler(toolchain *tools, const char *question, mf_error *error)
{
    word_list command = {0};
    add_words(&tools->pool, &command, tools->compiler);
    add_words(&tools->pool, &command, question);
    process child = {0};
    char answer[OUTPUT_BYTES];
    return start_compiler(tools, command, &child, error) &&
           (finish(&child, answer, &tools->key) ||
            fail_to_run(tools, *answer ? answer : "it did not tell its version", error));
}

/* Two MPIs' compilers have one name and one version, and -march=native is another flag on each machine that
 * shares the cache. */
static bool identify_compiler(toolchain *tools, mf_error *error)
{
    const char *flags = setting("MOONFUSE_CFLAGS", "");
    const bool is_native = strstr(flags, "native") || strstr(tools->compiler, "native");
    return ask_compiler(tools, "--version", error) &&
           (!is_native ||
            ask_compiler(tools, mf_format(&tools->pool, "%s -E -dM -x c /dev/null", flags), error)) &&
           (!tools->foreign_header ||
            ask_compiler(tools,
                         mf_format(&tools->pool, "-E -dD -include %s -x c /dev/null", tools->foreign_header),
                         error));
}

static int is_header(const struct dirent *file)
{
    return fnmatch("*.h", file->d_name, FNM_PERIOD) == 0;
}

static bool identify_headers(toolchain *tools, const char *folder_in_home, mf_error *error)
{
    const mf_path folder = mf_join_path(mf_home(), folder_in_home);
    struct dirent **files = NULL;
    const int count = scandir(folder.text, &files, is_header, alphasort);
    bool ok = count >= 0 || mf_fail(error, "%s: %s; set MOONFUSE_HOME to Moonfuse's source folder",
                                    folder.text, strerror(errno));
    for (int at = 0; at < count; at++) {
        char *text = mf_read_file(mf_join_path(folder.text, files[at]->d_name).text, NULL, error);
        if (text)
            mf_add_to_key(&tools->key, text);
        ok = ok && text;
        free(text);
        free(files[at]);
    }
    free(files);
    return ok;
}

static word_list compile_command(toolchain *tools, const char *source, const char *library)
{
    mf_pool *pool = &tools->pool;
    word_list command = {0};
    add_words(pool, &command, tools->compiler);
    add_words(pool, &command, MF_KERNEL_FLAGS " -shared -pipe");
    add_words(pool, &command, tools->isa_flags);
    add_words(pool, &command, setting("MOONFUSE_CFLAGS", ""));
    MF_PUSH(pool, command, mf_format(pool, "-I%s/runtime/include", mf_home()));
    MF_PUSH(pool, command, source);
    MF_PUSH(pool, command, "-o");
    MF_PUSH(pool, command, library);
    add_words(pool, &command, "-lm");
    return command;
}

static mf_cache_key source_key(toolchain *tools, const mf_source *source)
{
    mf_cache_key key = tools->key;
    const word_list command = compile_command(tools, "", "");
    MF_EACH (const char *, word, command)
        mf_add_to_key(&key, *word);
    mf_add_to_key(&key, source->text);
    return key;
}

static bool prepare_files(const toolchain *tools, const mf_source *source, job *job, mf_error *error)
{
    if (!mf_cache_source(tools->cache.text, job->source.text, source->text, error))
        return false;
    const int file = mkstemp(job->unfinished.text);
    if (file < 0)
        return mf_fail(error, "%s: %s", job->unfinished.text, strerror(errno));
    close(file);
    return true;
}

/* Whatever is loaded starts with its version. */
static const void *load_program(const char *path, const char *symbol, mf_error *error)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const int *program = library ? dlsym(library, symbol) : NULL;
    if (program && *program == MF_PROGRAM_VERSION)
        return program;
    if (program)
        mf_fail(error, "the headers in %s are those of another version of Moonfuse", mf_home());
    else
        mf_fail(error, "cannot load %s", dlerror());
    return NULL;
}

/* Loads the program if the cache has it, and otherwise starts the compiler. */
static bool start_job(toolchain *tools, const mf_source *source, job *job, const void **program,
                      mf_error *error)
{
    const mf_cache_key key = source_key(tools, source);
    job->source = mf_cache_entry(tools->cache.text, key, ".c");
    job->library = mf_cache_entry(tools->cache.text, key, ".so");
    job->unfinished = mf_cache_entry(tools->cache.text, key, ".so.XXXXXX");
    mf_error damaged; /* an entry that fails to load is built again */
    *program =
        mf_touch_entry(job->library.text) ? load_program(job->library.text, source->symbol, &damaged) : NULL;
    if (*program)
        return true;
    if (!prepare_files(tools, source, job, error))
        return false;
    const word_list command = compile_command(tools, job->source.text, job->unfinished.text);
    return start_compiler(tools, command, &job->compiler, error);
}

/* The library reaches the disk before it gets its name, so that a power cut cannot leave half of one. */
static bool publish(const job *job, mf_error *error)
{
    const int file = open(job->unfinished.text, O_RDONLY | O_CLOEXEC);
    const bool ok = (file >= 0 && fsync(file) == 0 && rename(job->unfinished.text, job->library.text) == 0) ||
                    mf_fail(error, "%s: %s", job->library.text, strerror(errno));
    if (file >= 0)
        close(file);
    return ok;
}

static bool finish_job(const toolchain *tools, const mf_source *source, job *job, const void **program,
                       mf_error *error)
{
    char output[OUTPUT_BYTES];
    if (!finish(&job->compiler, output, NULL))
        mf_fail(error, "the C compiler \"%s\" failed on %s:\n%s", tools->compiler, job->source.text, output);
    else if (publish(job, error))
        *program = load_program(job->library.text, source->symbol, error);
    unlink(job->unfinished.text);
    return *program != NULL;
}

static bool build(toolchain tools, const mf_source *sources, int count, const void **programs,
                  mf_error *error)
{
    bool ok = mf_find_cache(&tools.cache, error) && identify_compiler(&tools, error) &&
              identify_headers(&tools, "runtime/include/moonfuse", error) &&
              identify_headers(&tools, "runtime/include/moonfuse/kernel", error);
    job *jobs = MF_NEW(&tools.pool, job, count);
    const long most_at_once = mf_count_cores() + 1;
    bool compiled = false;
    for (int started = 0, finished = 0; finished < count; finished++) {
        for (; ok && started < count && started - finished < most_at_once; started++)
            ok = start_job(&tools, &sources[started], &jobs[started], &programs[started], error);
        if (jobs[finished].compiler.id) {
            mf_error later; /* the first failure is the one reported, but every child is waited for */
            ok &= finish_job(&tools, &sources[finished], &jobs[finished], &programs[finished],
                             ok ? error : &later);
            compiled = true;
        }
    }
    if (compiled)
        mf_trim_cache(tools.cache.text);
    mf_free_pool(&tools.pool);
    return ok;
}

bool mf_build_and_load(const mf_source *sources, int count, const mf_settings *settings,
                       const mf_program **programs, mf_error *error)
{
    const toolchain tools = {.compiler = setting("CC", "cc"),
                             .isa_flags = mf_isa_flags(settings->isa, settings->precision == MF_BF16)};
    mf_pool scratch = {0};
    const void **loaded = MF_NEW(&scratch, const void *, count);
    const bool ok = mf_check_isa(settings->isa, error) && build(tools, sources, count, loaded, error);
    for (int at = 0; at < count; at++)
        programs[at] = loaded[at];
    mf_free_pool(&scratch);
    return ok;
}

const void *mf_build_plugin(const char *text, const char *symbol, const char *compiler, const char *header,
                            mf_error *error)
{
    const void *loaded = NULL;
    return build((toolchain){.compiler = compiler, .isa_flags = "", .foreign_header = header},
                 &(mf_source){text, symbol}, 1, &loaded, error)
               ? loaded
               : NULL;
}
