/* The code in a library may have been edited by hand, so only what it declares, and what it was generated
 * from, is checked. */
#include "model/graph/programs.h"

#include <dlfcn.h>
#include <libgen.h>
#include <math.h>
#include <string.h>

#include "backend/common/names.h"
#include "model/folder/output.h"
#include "model/folder/weights.h"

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
        if (mf_is_in_arena(own) || own->role == MF_DERIVED)
            continue;
        const mf_buffer *declared = mf_find_declared(graph, own->name, own->role);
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

json_t *mf_describe_code_flags(const mf_code_request *code)
{
    json_t *frozen = json_array();
    MF_EACH (const char *const, pattern, code->freeze)
        json_array_append_new(frozen, json_string(*pattern));
    return json_pack("{s:o, s:s}", "freeze", frozen, "precision",
                     mf_type_of(code->settings->precision)->name);
}

const char *mf_describe_origin(const mf_code_request *code)
{
    const mf_script *script = code->script;
    uint64_t hash = (uint64_t)script->edition;
    MF_EACH (const mf_source_file, source, script->sources)
        hash = mf_hash(hash, mf_hash_text(source->text));
    json_t *origin = json_pack("{s:o, s:o, s:o}", "script", mf_describe_hash(hash), "flags",
                               mf_describe_code_flags(code), "options", mf_describe_options(script));
    const char *text = mf_json_text(origin, 0, script->graph->pool);
    json_decref(origin);
    return text;
}

/* Without this check, a run could record an option such as a rate that its code never used. Another build
 * system may leave the symbol out. */
static bool check_origin(void *library, const mf_code_request *code, mf_error *error)
{
    const mf_script *script = code->script;
    mf_pool *pool = script->graph->pool;
    const char *text = dlsym(library, mf_format(pool, "%s_origin", mf_identifier(pool, script->graph->name)));
    if (!text)
        return true;
    json_t *was = json_loads(text, 0, NULL), *is = json_loads(mf_describe_origin(code), 0, NULL);
    const bool ok =
        (json_equal(json_object_get(was, "script"), json_object_get(is, "script")) ||
         mf_fail(error, "it was generated from another script")) &&
        mf_check_same_members(json_object_get(was, "flags"), json_object_get(is, "flags"), error) &&
        mf_check_same_members(json_object_get(was, "options"), json_object_get(is, "options"), error);
    json_decref(was);
    json_decref(is);
    return ok;
}

bool mf_obtain_programs(const char *path, const mf_code_request *code, const mf_purpose *purposes, int count,
                        const mf_program **programs, mf_error *error)
{
    const mf_graph *graph = code->script->graph;
    const mf_settings *settings = code->settings;
    if (!path)
        return mf_compile(graph, purposes, count, settings, programs, error);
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
        if ((programs[at]->device != NULL) != (settings->device == MF_CUDA))
            return mf_fail(error, "%s was generated for --target %s", path, mf_device_name(programs[at]));
        if (!check_fit(programs[at], graph, purposes[at], error) ||
            (purposes[at] == MF_TRAIN && !check_origin(library, code, error)))
            return mf_fail(
                error, "%s does not fit: %s. Run `moonfuse gen` with the same data and options, then make",
                path, error->message);
    }
    return true;
}

mf_purpose mf_loss_purpose(const char *library)
{
    return library ? MF_EVALUATE : MF_SCORE;
}

/* Another order of sums strays far less than a thousandth of a tensor's largest value. */
static bool is_close(const mf_tensor *found, const mf_tensor *right)
{
    if (!found || found->count != right->count)
        return false;
    double largest = 0;
    for (int64_t at = 0; right->dtype == MF_FLOAT && at < right->count; at++)
        if (isfinite(mf_element(right, at)))
            largest = fmax(largest, fabs(mf_element(right, at)));
    for (int64_t at = 0; at < right->count; at++) {
        const double a = mf_element(found, at), b = mf_element(right, at);
        if (!(a == b || fabs(a - b) <= 1e-3 * largest))
            return false;
    }
    return true;
}

bool mf_compare_outputs(const mf_program *const programs[2], const mf_tensors *weights, mf_selection examples,
                        int64_t batch_size, int threads, bool *agree, mf_error *error)
{
    mf_runner runners[2] = {0};
    bool ok = mf_open_runner(&runners[0], programs[0], weights, threads, error) &&
              mf_open_runner(&runners[1], programs[1], weights, threads, error);
    *agree = true;
    for (int64_t first = 0; ok && *agree && first < examples.count; first += batch_size) {
        mf_batch outputs[2] = {0};
        for (int side = 0; ok && side < 2; side++)
            ok = mf_run_examples(&runners[side], mf_select_examples(examples, first, batch_size), batch_size,
                                 &outputs[side], error);
        for (int at = 0; ok && at < outputs[1].columns.count; at++) {
            const mf_tensor *right = outputs[1].columns.items[at];
            *agree &= is_close(mf_find_tensor(&outputs[0].columns, right->name), right);
        }
        mf_free_batch(&outputs[0]);
        mf_free_batch(&outputs[1]);
    }
    mf_close_runner(&runners[0]);
    mf_close_runner(&runners[1]);
    return ok;
}

const char *mf_stage_library(mf_pool *pool, const char *own, const mf_stage *stage, const mf_graph *graph)
{
    return mf_format(pool, "%s/%s/lib%s.so", dirname(mf_format(pool, "%s", own)), stage->name,
                     mf_identifier(pool, graph->name));
}
