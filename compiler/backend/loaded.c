#include "backend/loaded.h"

#include <pthread.h>

/* The list tells these programs from others, such as those of a library that `gen` wrote. */
static mf_loaded_program *all_loaded;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

static mf_loaded_program *start_program(void)
{
    mf_pool pool = {0};
    mf_loaded_program *loaded = MF_NEW(&pool, mf_loaded_program, 1);
    loaded->pool = pool;
    pthread_mutex_lock(&list_lock);
    loaded->next = all_loaded;
    all_loaded = loaded;
    pthread_mutex_unlock(&list_lock);
    return loaded;
}

static mf_loaded_program *take_from_list(const mf_program *program)
{
    pthread_mutex_lock(&list_lock);
    mf_loaded_program **link = &all_loaded;
    while (*link && &(*link)->program != program)
        link = &(*link)->next;
    mf_loaded_program *taken = *link;
    if (taken)
        *link = taken->next;
    pthread_mutex_unlock(&list_lock);
    return taken;
}

void mf_release_program(const mf_program *program)
{
    mf_loaded_program *loaded = take_from_list(program);
    if (!loaded)
        return;
    mf_unload_units(loaded->units, loaded->unit_count);
    mf_pool pool = loaded->pool;
    mf_free_pool(&pool);
}

#define COPY_LIST(pool, list) mf_duplicate(pool, (list).items, (size_t)(list).count * sizeof *(list).items)

/* A program outlasts its graph. */
static void copy_borrowed(mf_pool *pool, const mf_counts *counts, mf_buffer *buffer)
{
    buffer->name = mf_format(pool, "%s", buffer->name);
    if (buffer->init.values)
        buffer->init.values = mf_duplicate(
            pool, buffer->init.values, (size_t)mf_typical_elements(counts, &buffer->shape) * sizeof(float));
}

static void copy_tables(const mf_plan *plan, mf_loaded_program *loaded)
{
    mf_pool *pool = &loaded->pool;
    mf_counts *counts = mf_duplicate(pool, &plan->graph->counts, sizeof *counts);
    for (int index = 0; index < counts->count; index++)
        counts->items[index].name = mf_format(pool, "%s", counts->items[index].name);
    mf_buffer *buffers = COPY_LIST(pool, plan->buffers);
    for (int index = 0; index < plan->buffers.count; index++)
        copy_borrowed(pool, counts, &buffers[index]);
    mf_index_check *checks = COPY_LIST(pool, plan->checks);
    for (int index = 0; index < plan->checks.count; index++)
        checks[index].origin = mf_format(pool, "%s", checks[index].origin);
    loaded->program = (mf_program){.version = MF_PROGRAM_VERSION,
                                   .name = mf_format(pool, "%s", plan->graph->name),
                                   .counts = counts,
                                   .buffers = buffers,
                                   .buffer_count = plan->buffers.count,
                                   .slot_count = plan->slot_count,
                                   .packings = COPY_LIST(pool, plan->packings),
                                   .packing_count = plan->packings.count,
                                   .checks = checks,
                                   .check_count = plan->checks.count,
                                   .kernel_count = plan->kernels.count,
                                   .load_count = plan->load_count};
}

typedef struct {
    mf_loading loading;
    mf_code_loader *load_code;
} request;

static bool load_all(void *context, mf_error *error)
{
    request *asked = context;
    mf_loading *loading = &asked->loading;
    loading->programs = MF_NEW(loading->scratch, mf_loaded_program *, loading->count);
    for (int at = 0; at < loading->count; at++) {
        loading->programs[at] = start_program();
        copy_tables(loading->plans[at], loading->programs[at]);
    }
    return asked->load_code(loading, error);
}

bool mf_load_programs(mf_plan *const *plans, int count, const mf_settings *settings,
                      mf_code_loader *load_code, const mf_program **programs, mf_error *error)
{
    mf_pool scratch = {0};
    request asked = {{plans, NULL, count, settings, &scratch}, load_code};
    const bool ok = mf_catch_exhaustion(load_all, &asked, error);
    for (int at = 0; at < count; at++) {
        const mf_loaded_program *loaded = asked.loading.programs ? asked.loading.programs[at] : NULL;
        programs[at] = ok && loaded ? &loaded->program : NULL;
        if (!ok && loaded)
            mf_release_program(&loaded->program);
    }
    mf_free_pool(&scratch);
    return ok;
}
