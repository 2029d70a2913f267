#include "backend/toolchain/home.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "moonfuse/files.h"

const char *mf_setting(const char *name, const char *otherwise)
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
    return mf_setting("MOONFUSE_HOME", own_folder(&folder, MF_DATA_FOLDER, MF_SOURCE_FOLDER));
}

const char *mf_program_folder(void)
{
    static mf_path folder;
    return mf_setting("MOONFUSE_BUILD", own_folder(&folder, MF_PROGRAM_FOLDER, MF_BUILD_FOLDER));
}
