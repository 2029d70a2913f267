/* The code in a library may have been edited by hand, so only what it declares is checked. */
#include "command/library.h"

#include <dlfcn.h>
#include <libgen.h>
#include <string.h>

#include "emit/names.h"

static const mf_buffer *find_declared(const mf_graph *graph, const mf_buffer *like)
{
    for (int at = 0; at < graph->declared.count; at++) {
        const mf_buffer *declared = mf_declared_as(graph->declared.items[at], like->role);
        if (declared && strcmp(declared->name, like->name) == 0)
            return declared;
    }
    return NULL;
}

static bool uses(const mf_program *program, const mf_buffer *declared)
{
    for (int at = 0; at < program->buffer_count; at++)
        if (program->buffers[at].role == declared->role &&
            strcmp(program->buffers[at].name, declared->name) == 0)
            return true;
    return false;
}

static bool check_fit(const mf_program *program, const mf_graph *graph, mf_purpose purpose, mf_error *error)
{
    if (program->version != MF_PROGRAM_VERSION)
        return mf_fail(error, "another version of Moonfuse generated it");
    for (const mf_buffer *own = program->buffers; own < program->buffers + program->buffer_count; own++) {
        if (mf_is_in_arena(own))
            continue;
        const mf_buffer *declared = find_declared(graph, own);
        if (!declared)
            return mf_fail(error, "it has \"%s\", which the graph lacks", own->name);
        const mf_short_text has = mf_type_text(program->counts, own->dtype, &own->shape);
        const mf_short_text needs = mf_type_text(&graph->counts, declared->dtype, &declared->shape);
        if (strcmp(has.text, needs.text) != 0)
            return mf_fail(error, "its \"%s\" is %s, and the graph's is %s", own->name, has.text, needs.text);
    }
    MF_EACH (const mf_update, update, graph->updates)
        if (purpose == MF_TRAIN && !uses(program, update->target->with.declared))
            return mf_fail(error, "it lacks \"%s\", which the graph updates",
                           update->target->with.declared->name);
    return true;
}

bool mf_load_library(const char *path, const mf_graph *graph, const mf_purpose *purposes, int count,
                     const mf_settings *settings, const mf_program **programs, mf_error *error)
{
    /* Without a slash, dlopen would search the system's folders. */
    void *library = dlopen(strchr(path, '/') ? path : mf_format(graph->pool, "./%s", path), RTLD_NOW);
    if (!library)
        return mf_fail(error, "--library: %s", dlerror());
    for (int at = 0; at < count; at++) {
        mf_plan *plan = mf_plan_program(graph, purposes[at], settings, error);
        if (!plan)
            return false;
        programs[at] = dlsym(library, mf_program_symbol(plan));
        if (!programs[at])
            return mf_fail(error, "%s has no program %s", path, mf_program_symbol(plan));
        if ((programs[at]->cuda != NULL) != (settings->device == MF_CUDA))
            return mf_fail(error, "%s was generated for --target %s", path,
                           programs[at]->cuda ? "cuda" : "cpu");
        if (!check_fit(programs[at], graph, purposes[at], error))
            return mf_fail(
                error, "%s does not fit: %s. Run `moonfuse gen` with the same data and options, then make",
                path, error->message);
    }
    return true;
}

const char *mf_stage_library(mf_pool *pool, const char *own, const mf_stage *stage, const mf_graph *graph)
{
    return mf_format(pool, "%s/%s/lib%s.so", dirname(mf_format(pool, "%s", own)), stage->name,
                     mf_identifier(pool, graph->name));
}
