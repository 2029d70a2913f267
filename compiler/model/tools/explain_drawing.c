/* A plan for Graphviz. Names go in as identifiers, so that they need no quoting. */
#include "backend/common/source.h"
#include "model/tools/explain.h"

static void draw_kernel(const mf_plan *plan, int index, const double *kernel_seconds, FILE *out)
{
    const mf_kernel *kernel = &plan->kernels.items[index];
    fprintf(out, "  kernel%d [shape=box, style=%s, label=\"%d %s", index,
            kernel->skeleton == MF_PRODUCT_KERNEL ? "filled" : "solid", index + 1,
            mf_kernel_title(plan, kernel));
    const mf_origins lines = mf_kernel_lines(plan->pool, kernel);
    MF_EACH (mf_origin, line, lines)
        fprintf(out, "%s%d%s", line == lines.items ? "\\nlines " : " ", line->line,
                line->backward ? "'" : "");
    if (kernel_seconds)
        fprintf(out, "\\n%.1f us", 1e6 * kernel_seconds[index]);
    fprintf(out, "\"];\n");
}

static bool is_between_kernels(const mf_buffer *buffer)
{
    return buffer->role == MF_TEMPORARY || buffer->role == MF_DERIVED;
}

static void draw_edges(const mf_plan *plan, int index, int *writers, FILE *out)
{
    MF_EACH (mf_argument, argument, plan->kernels.items[index].arguments) {
        const mf_buffer *buffer = argument->buffer >= 0 ? &plan->buffers.items[argument->buffer] : NULL;
        if (!buffer || buffer->role == MF_STATE)
            continue;
        if (is_between_kernels(buffer) && argument->written)
            writers[argument->buffer] = index;
        else if (is_between_kernels(buffer))
            fprintf(out, "  kernel%d -> kernel%d [label=\"%s\"];\n", writers[argument->buffer], index,
                    mf_identifier(plan->pool, buffer->name));
        else if (argument->written)
            fprintf(out, "  kernel%d -> buffer%d [constraint=%s];\n", index, argument->buffer,
                    buffer->role == MF_OUTPUT ? "true" : "false, style=dashed");
        else
            fprintf(out, "  buffer%d -> kernel%d;\n", argument->buffer, index);
    }
}

void mf_print_drawing(const mf_plan *plan, const double *kernel_seconds, FILE *out)
{
    fprintf(out, "digraph \"%s\" {\n", mf_identifier(plan->pool, plan->graph->name));
    MF_EACH (mf_buffer, buffer, plan->buffers)
        if (!is_between_kernels(buffer) && buffer->role != MF_STATE)
            fprintf(out, "  buffer%td [label=\"%s\"];\n", buffer - plan->buffers.items,
                    mf_identifier(plan->pool, buffer->name));
    int *writers = MF_NEW(plan->pool, int, plan->buffers.count);
    for (int index = 0; index < plan->kernels.count; index++) {
        draw_kernel(plan, index, kernel_seconds, out);
        draw_edges(plan, index, writers, out);
    }
    fprintf(out, "}\n");
}
