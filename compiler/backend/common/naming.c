/* What a generated file calls its counts, buffers and kernels. */
#include <stdlib.h>
#include <string.h>

#include "backend/common/source.h"
#include "ir/ops/ops.h"

const char *mf_program_symbol(const mf_plan *plan)
{
    return mf_format(plan->pool, "%s_%s%s", mf_identifier(plan->pool, plan->graph->name), plan->purpose,
                     plan->fused ? "" : "_unfused");
}

/* The last result that the script has a name for; of an update, the parameter. */
static const char *subject_of(const mf_plan *plan, const mf_kernel *kernel)
{
    const char *subject = "nothing";
    int best = -1;
    MF_EACH (mf_argument, argument, kernel->arguments) {
        if (!argument->written || argument->slots)
            continue;
        const mf_buffer *buffer = argument->buffer >= 0 ? &plan->buffers.items[argument->buffer] : NULL;
        const int merit = (argument->node->name ? 2 : 0) +
                          (buffer && !argument->node->origin.backward ? 1 : 0) +
                          (buffer && (buffer->role == MF_PARAMETER || buffer->role == MF_OUTPUT) ? 4 : 0);
        if (merit >= best) {
            best = merit;
            subject = buffer ? buffer->name : argument->name;
        }
    }
    return subject;
}

static int count_updated_parameters(const mf_plan *plan, const mf_kernel *kernel)
{
    int count = 0;
    MF_EACH (mf_argument, argument, kernel->arguments)
        count += argument->written && argument->buffer >= 0 &&
                 plan->buffers.items[argument->buffer].role == MF_PARAMETER;
    return count;
}

const char *mf_kernel_title(const mf_plan *plan, const mf_kernel *kernel)
{
    const int parameters = count_updated_parameters(plan, kernel);
    if (parameters > 1)
        return mf_format(plan->pool, "update_%d_parameters", parameters);
    const bool updates = kernel - plan->kernels.items >= plan->first_update;
    return mf_identifier(
        plan->pool, mf_format(plan->pool, "%s_%s", updates ? "update" : "compute", subject_of(plan, kernel)));
}

static int by_place(const void *left, const void *right)
{
    const mf_origin *a = left;
    const mf_origin *b = right;
    const int files = strcmp(a->file, b->file);
    return files ? files : a->backward != b->backward ? a->backward - b->backward : a->line - b->line;
}

mf_origins mf_kernel_lines(mf_pool *pool, const mf_kernel *kernel)
{
    mf_origins lines = {0};
    MF_EACH (const mf_node *, each, kernel->nodes) {
        const mf_node *node = *each;
        /* A constant is shared by all the lines that use it, and so is a view of one's operand. */
        bool wanted = node->origin.file && !node->op->is_anonymous && node->op->fusion != MF_VIEW;
        MF_EACH (mf_origin, line, lines)
            wanted = wanted && by_place(line, &node->origin) != 0;
        if (wanted)
            MF_PUSH(pool, lines, node->origin);
    }
    if (lines.count > 1)
        qsort(lines.items, (size_t)lines.count, sizeof(mf_origin), by_place);
    return lines;
}

const char *mf_passed_name(const mf_source_text *source, const mf_argument *argument)
{
    return argument->buffer == MF_LITERAL ? source->literals[argument->node->id]
                                          : source->buffers[argument->buffer];
}

static const char *new_enumerator(mf_source_text *source, const char *stem, const char *kind)
{
    const char *name_hint = mf_format(source->pool, "%.32s_%s", stem, kind);
    return mf_upper_case(source->pool, mf_new_name(source->pool, &source->globals, name_hint));
}

static void name_enumerators(mf_source_text *source)
{
    const mf_plan *plan = source->plan;
    const mf_counts *counts = &plan->graph->counts;
    for (int index = 0; index < counts->count; index++)
        source->counts[index] = new_enumerator(source, counts->items[index].name, "count");
    for (int index = 0; index < plan->packings.count; index++) {
        const mf_shape *shape = &plan->packings.items[index].shape;
        const char *stem = "";
        for (int at = 1; at < shape->rank; at++)
            stem = mf_format(source->pool, "%s_%s", stem, mf_axis_text(counts, shape->axes[at]).text);
        source->packings[index] = new_enumerator(source, stem, "packing");
    }
}

mf_source_text mf_start_source(const mf_plan *plan, mf_pool *pool, FILE *out)
{
    mf_source_text source = {.writer = {out, pool, 0},
                             .pool = pool,
                             .plan = plan,
                             .packings = MF_NEW(pool, const char *, plan->packings.count),
                             .buffers = MF_NEW(pool, const char *, plan->buffers.count),
                             .kernels = MF_NEW(pool, const char *, plan->kernels.count),
                             .literals = MF_NEW(pool, const char *, plan->graph->nodes.count)};
    mf_new_name(pool, &source.globals, mf_program_symbol(plan));
    name_enumerators(&source);
    for (int index = 0; index < plan->kernels.count; index++) {
        const mf_kernel *kernel = &plan->kernels.items[index];
        source.kernels[index] = kernel->twin == index
                                    ? mf_new_name(pool, &source.globals, mf_kernel_title(plan, kernel))
                                    : source.kernels[kernel->twin];
    }
    MF_EACH (mf_node *, node, plan->graph->nodes)
        if ((*node)->op == &mf_literal_op)
            source.literals[(*node)->id] = mf_new_name(
                pool, &source.globals, mf_format(pool, "literal_%s", (*node)->name ? (*node)->name : ""));
    for (int index = 0; index < plan->buffers.count; index++)
        source.buffers[index] = mf_new_name(pool, &source.globals, plan->buffers.items[index].name);
    return source;
}

mf_source_text mf_start_anonymous_source(const mf_plan *plan, mf_pool *pool, FILE *out)
{
    mf_source_text source = {.writer = {out, pool, 0},
                             .pool = pool,
                             .plan = plan,
                             .packings = MF_NEW(pool, const char *, plan->packings.count),
                             .is_anonymous = true};
    for (int index = 0; index < plan->graph->counts.count; index++)
        source.counts[index] = mf_format(pool, "%d", index);
    for (int index = 0; index < plan->packings.count; index++)
        source.packings[index] = mf_format(pool, "%d", index);
    return source;
}
