#include "groups.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "moonfuse/files.h"

double mf_read_number(const char *folder, const char *file, const char *key)
{
    mf_error ignored;
    char *text = mf_read_file(mf_join_path(folder, file).text, NULL, &ignored), *end = NULL;
    const char *found = text ? strstr(text, key) : NULL;
    const double number = found ? strtod(found + strlen(key), &end) : NAN;
    const bool is_number = found && end != found + strlen(key); /* a group with no limit says "max" */
    free(text);
    return is_number ? number : NAN;
}

static bool is_listed(char *names, const char *wanted)
{
    for (const char *name; (name = strsep(&names, ","));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

/* In a container the top of the mount may be the process's own group, and the longer paths do not exist. */
static void visit_upwards(const char *mount, char *path, int version, mf_group_visitor *visit, void *context)
{
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        visit(mf_join_path(mount, path).text, version, context);
    }
}

/* A line is NUMBER:CONTROLLERS:PATH, and that of version 2 names no controllers. In version 1 each has a
 * mount, or a link to one that it shares. */
void mf_visit_groups(const char *root, const char *controller, mf_group_visitor *visit, void *context)
{
    mf_error ignored;
    const mf_path mounts = mf_join_path(root, "sys/fs/cgroup");
    char *text = mf_read_file(mf_join_path(root, "proc/self/cgroup").text, NULL, &ignored), *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && !*controllers)
            visit_upwards(mounts.text, line, 2, visit, context);
        else if (line && is_listed(controllers, controller))
            visit_upwards(mf_join_path(mounts.text, controller).text, line, 1, visit, context);
    }
    free(text);
}
