/* From plans to programs for the CPU that this process can run.
 *
 * Each kernel is a unit of compilation, printed with no names or comments, so that its key depends only on
 * what it computes. The table of calls is built in memory. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "ir/ops/ops.h"

static const char unit_head[] = "#include \"moonfuse/kernel.h\"";

/* It shows where the loop of a step is, and what the headers and the flags really were. */
static mf_unit step_unit(mf_pool *pool, const mf_settings *settings)
{
    const char *text = mf_format(pool,
                                 "%s\n%s\nconst mf_program mf_unit_symbol = {.version = MF_PROGRAM_VERSION, "
                                 ".run = mf_run_calls, .features = MF_COMPILED_FEATURES};\n",
                                 unit_head, mf_lanes_assertion(pool, settings->isa));
    return (mf_unit){.text = text, .symbol = "mf_unit_symbol"};
}

/* A map gains next to nothing from knowing the length of its outermost loop, so that is passed to it. One
 * unit then serves tensors of many sizes, as an optimizer's update and the gradients' norm have. Otherwise
 * NULL. */
static const mf_loop *loop_of_passed_size(const mf_kernel *kernel)
{
    if (kernel->skeleton != MF_MAP_KERNEL || kernel->nests.items[0].loops.count == 0)
        return NULL;
    const mf_cpu_nest *schedule = &kernel->schedule.cpu.nests[0];
    const mf_loop *loop = &kernel->nests.items[0].loops.items[schedule->order[0]];
    const bool is_unrolled = loop->variable == schedule->vector && schedule->unroll_limit > 0;
    return mf_is_constant_index(loop->extent) && schedule->walk == MF_PLAIN_WALK && !is_unrolled ? loop
                                                                                                 : NULL;
}

static mf_unit kernel_unit(mf_pool *scratch, const mf_plan *plan, const mf_kernel *kernel)
{
    mf_pool *pool = mf_new_child_pool(scratch);
    mf_text text;
    mf_source_text source = mf_start_anonymous_source(plan, pool, mf_start_text(&text));
    mf_printer printer = mf_start_printer(&source, kernel);
    printer.passed_loop = loop_of_passed_size(kernel);
    mf_verbatim(&source.writer, "%s", unit_head);
    mf_write_c_kernel(&printer, "MF_TITLE");
    mf_line(&source.writer, "MF_ENTRY(mf_unit_symbol, %s)", mf_call_from_entry(&printer, "MF_TITLE"));
    const mf_unit unit = {mf_finish_text(scratch, &text), "mf_unit_symbol", mf_kernel_title(plan, kernel)};
    mf_free_pool(pool);
    return unit;
}

static const void *keep_literal(mf_pool *pool, const mf_plan *plan, const mf_node *node)
{
    const int64_t count = (int64_t)mf_typical_elements(&plan->graph->counts, &node->shape);
    void *data = mf_allocate(pool, (size_t)mf_bytes_of(node->dtype, count));
    for (int64_t at = 0; at < count; at++)
        mf_type_of(node->dtype)->write(data, at, node->with.data[at]);
    return data;
}

typedef struct {
    const mf_plan *plan;
    mf_pool *pool, *scratch;
    const void **literals; /* by node id, once they are needed */
} call_maker;

/* All but its entry. */
static mf_kernel_call make_call(const call_maker *maker, const mf_kernel *kernel)
{
    const mf_argument_indices passed = mf_passed_arguments(maker->scratch, kernel);
    int *buffers = MF_NEW(maker->pool, int, passed.count);
    MF_LIST(const void *) literals = {0};
    for (int at = 0; at < passed.count; at++) {
        const mf_argument *argument = &kernel->arguments.items[passed.items[at]];
        buffers[at] = argument->buffer == MF_LITERAL ? MF_NEXT_LITERAL : argument->buffer;
        if (argument->buffer != MF_LITERAL)
            continue;
        const void **data = &maker->literals[argument->node->id];
        *data = *data ? *data : keep_literal(maker->pool, maker->plan, argument->node);
        MF_PUSH(maker->pool, literals, *data);
    }
    MF_LIST(int64_t) numbers = {0};
    MF_EACH (int64_t, salt, kernel->salts)
        MF_PUSH(maker->pool, numbers, *salt);
    const mf_loop *loop = loop_of_passed_size(kernel);
    if (loop)
        MF_PUSH(maker->pool, numbers, loop->extent->number);
    return (mf_kernel_call){.pointer_count = passed.count,
                            .buffers = buffers,
                            .literals = literals.items,
                            .numbers = numbers.items,
                            .needs_no_barrier = mf_needs_no_barrier(maker->plan, kernel)};
}

/* A program's units are the step's, and then one for each kernel that is not an earlier one's twin. */
typedef MF_LIST(mf_unit) unit_list;

static mf_kernel_call *prepare_program(const mf_loading *loading, int at, unit_list *units)
{
    const mf_plan *plan = loading->plans[at];
    mf_loaded_program *loaded = loading->programs[at];
    mf_pool *scratch = loading->scratch;
    const call_maker maker = {plan, &loaded->pool, scratch,
                              MF_NEW(scratch, const void *, plan->graph->nodes.count)};
    mf_kernel_call *calls = MF_NEW(&loaded->pool, mf_kernel_call, plan->kernels.count);
    const int first_unit = units->count;
    MF_PUSH(scratch, *units, step_unit(scratch, loading->settings));
    for (int index = 0; index < plan->kernels.count; index++) {
        const mf_kernel *kernel = &plan->kernels.items[index];
        calls[index] = make_call(&maker, kernel);
        if (kernel->twin == index)
            MF_PUSH(scratch, *units, kernel_unit(scratch, plan, kernel));
    }
    loaded->units = MF_NEW(&loaded->pool, mf_loaded_unit, units->count - first_unit);
    loaded->unit_count = units->count - first_unit;
    loaded->program.calls = (mf_calls){calls, .first = plan->load_count, .end = plan->kernels.count,
                                       .first_update = plan->first_update};
    loaded->program.blas = mf_blas_need_of(plan, loading->settings);
    return calls;
}

static void take_units(const mf_plan *plan, mf_loaded_program *loaded, mf_kernel_call *calls,
                       const mf_loaded_unit *units)
{
    memcpy(loaded->units, units, (size_t)loaded->unit_count * sizeof *units);
    const mf_program *step = units++->address;
    loaded->program.run = step->run;
    loaded->program.features = step->features;
    for (int index = 0; index < plan->kernels.count; index++) {
        const int twin = plan->kernels.items[index].twin;
        calls[index].entry = twin == index ? (mf_kernel_entry *)units++->address : calls[twin].entry;
    }
}

bool mf_load_c_code(const mf_loading *loading, mf_error *error)
{
    unit_list units = {0};
    mf_kernel_call **calls = MF_NEW(loading->scratch, mf_kernel_call *, loading->count);
    for (int at = 0; at < loading->count; at++)
        calls[at] = prepare_program(loading, at, &units);
    mf_loaded_unit *loaded = MF_NEW(loading->scratch, mf_loaded_unit, units.count);
    if (!mf_load_units(units.items, units.count, loading->settings, loaded, error))
        return false;
    if (units.count > 0 && !mf_check_unit_version(&loaded[0], error)) {
        mf_unload_units(loaded, units.count);
        return false;
    }
    for (int at = 0; at < loading->count; loaded += loading->programs[at++]->unit_count)
        take_units(loading->plans[at], loading->programs[at], calls[at], loaded);
    return true;
}
