#include "backend/toolchain/home.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "moonfuse/files.h"

static mf_path library_file, home, program_folder;

/* It runs on loading, since the loader's name for the file may be relative to the working folder of that
 * moment. An installed library lies in PREFIX/lib. */
__attribute__((constructor)) static void find_own_place(void)
{
    Dl_info own;
    if (!dladdr(&library_file, &own) || !realpath(own.dli_fname, library_file.text))
        library_file.text[0] = '\0';
    mf_path copy = library_file;
    const char *prefix = dirname(dirname(copy.text));
    const mf_path installed = mf_join_path(prefix, MF_DATA_FOLDER);
    const bool is_installed =
        library_file.text[0] && mf_is_folder(mf_join_path(installed.text, "graphs").text);
    home = is_installed ? installed : mf_join_path("", MF_SOURCE_FOLDER);
    program_folder =
        is_installed ? mf_join_path(prefix, MF_PROGRAM_FOLDER) : mf_join_path("", MF_BUILD_FOLDER);
}

const char *mf_setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && value[strspn(value, " \t")] ? value : otherwise;
}

const char *mf_home(void)
{
    return mf_setting("MOONFUSE_HOME", home.text);
}

const char *mf_program_folder(void)
{
    return mf_setting("MOONFUSE_BUILD", program_folder.text);
}

const char *mf_library_file(void)
{
    return library_file.text;
}
