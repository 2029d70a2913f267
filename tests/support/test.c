/* Helpers for all C tests. */
#include "support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"

static mf_pool paths;
static char *folder;

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("expected \"%s\" in:\n%s", part, text);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    mf_free_pool(&paths);
}

const char *scratch_path(const char *name)
{
    if (!folder) {
        folder = mf_format(&paths, "%s/moonfuse-test-XXXXXX", P_tmpdir);
        assert_non_null(mkdtemp(folder));
        atexit(remove_scratch);
    }
    return mf_format(&paths, "%s/%s", folder, name);
}

const char *scratch_file(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    return path;
}
