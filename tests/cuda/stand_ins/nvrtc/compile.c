/* Preprocesses, translates and compiles, in a folder that lasts no longer than that. */
#include "nvrtc/compile.h"

#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "moonfuse/files.h"
#include "nvrtc/translate.h"

#ifdef __x86_64__
#define FMA_FLAG "-mfma"
#else
#define FMA_FLAG "-march=armv8-a"
#endif

static FILE *create(const char *folder, const char *name, mf_error *error)
{
    const mf_path path = mf_join_path(folder, name);
    mf_path parent = path;
    FILE *file = mf_make_folders(dirname(parent.text), error) ? fopen(path.text, "we") : NULL;
    if (!file)
        mf_fail(error, "cannot write %s", path.text);
    return file;
}

/* In the folder, with its messages added to the file "log" there. */
static bool run(const char *folder, const char *const *command, mf_error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_CREAT | O_APPEND, 0600);
    pid_t child;
    const int failure = posix_spawnp(&child, command[0], &actions, NULL, (char **)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return mf_fail(error, "cannot run %s: %s", command[0], strerror(failure));
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

static bool write_sources(const char *folder, const source_file *files, int count, mf_error *error)
{
    for (int at = 0; at < count; at++) {
        FILE *file = create(folder, at ? mf_join_path("headers", files[at].name).text : "program.cu", error);
        if (!file)
            return false;
        fprintf(file, "#line 1 \"%s\"\n%s", files[at].name, files[at].text);
        fclose(file);
    }
    return true;
}

static bool preprocess(const char *folder, const compile_options *options, mf_error *error)
{
    char architecture[64];
    snprintf(architecture, sizeof architecture, "-D__CUDA_ARCH__=%d0", options->architecture);
    const char *const command[] = {"g++",           "-E",         "-xc++",      "-std=c++17",
                                   "-nostdinc",     "-undef",     "-Iheaders",  "-include",
                                   BUILTINS_HEADER, architecture, "program.cu", "-o",
                                   "preprocessed",  NULL};
    return run(folder, command, error);
}

static bool write_translation(const char *folder, mf_error *error)
{
    char *source = mf_read_file(mf_join_path(folder, "preprocessed").text, NULL, error);
    FILE *out = source ? create(folder, "translated.ii", error) : NULL;
    const bool ok = out;
    if (ok) {
        translate(source, out);
        fclose(out);
    }
    free(source);
    return ok;
}

/* GCC fuses a multiply and an add only from -O2. */
static const char *optimisation(const compile_options *options)
{
    const char *chosen = getenv("EMULATED_NVRTC_OPTIMISE");
    return options->fuse_multiply_add ? "-O2" : chosen && *chosen ? chosen : "-O1";
}

static bool build(const char *folder, const compile_options *options, mf_error *error)
{
    const char *contraction = options->fuse_multiply_add ? "-ffp-contract=fast" : "-ffp-contract=off";
    const char *const command[] = {"g++",
                                   "-std=c++17",
                                   optimisation(options),
                                   contraction,
                                   FMA_FLAG,
                                   "-fno-math-errno",
                                   "-fno-exceptions",
                                   "-fsanitize-undefined-trap-on-error",
                                   "-fno-asynchronous-unwind-tables",
                                   "-fno-gnu-unique",
                                   "-fno-semantic-interposition",
                                   "-fPIC",
                                   "-pipe",
                                   "-shared",
                                   "-nostdlib",
                                   "-s",
                                   "-Wl,-Bsymbolic",
                                   "translated.ii",
                                   "-lm",
                                   "-lgcc",
                                   "-o",
                                   "library",
                                   NULL};
    return run(folder, command, error);
}

compilation compile(const source_file *files, int count, const compile_options *options)
{
    compilation result = {0};
    char folder[] = P_tmpdir "/emulated-nvrtc-XXXXXX";
    if (!mkdtemp(folder))
        return (compilation){.log = strdup("cannot make a folder in " P_tmpdir)};
    mf_error error = {0};
    if (write_sources(folder, files, count, &error) && preprocess(folder, options, &error) &&
        write_translation(folder, &error) && build(folder, options, &error))
        result.library = mf_read_file(mf_join_path(folder, "library").text, &result.library_bytes, &error);
    result.log =
        *error.message ? strdup(error.message) : mf_read_file(mf_join_path(folder, "log").text, NULL, &error);
    mf_remove_tree(folder, &error);
    return result;
}
