/* A graph as text, a node a line. */
#include <inttypes.h>

#include "ir/ops/window.h"

/* Each position in the argument, in terms of the result's positions p0, p1 and so on. */
static void print_slides(const mf_slides *slides, FILE *out)
{
    for (int at = 0; at < slides->shape.rank; at++) {
        const mf_slide *slide = &slides->along[at];
        if (slide->is_new)
            continue;
        fprintf(out, " (%" PRId64 "p%d", slide->stride, at);
        if (slide->dilation)
            fprintf(out, "%+" PRId64 "p%d", slide->dilation, slide->tap);
        fprintf(out, "%+" PRId64 ")/%" PRId64, slide->offset, slide->spacing);
    }
}

static void print_attributes(const mf_node *node, FILE *out)
{
    const mf_attributes *with = &node->with;
    if (with->value != 0 || node->op->is_anonymous) /* a constant's 0 is worth showing */
        fprintf(out, " %.9g", with->value);
    if (with->axis)
        fprintf(out, " axis=%d", with->axis);
    if (with->offset)
        fprintf(out, " offset=%" PRId64, with->offset);
    for (int at = 0; at < MF_MAX_RANK; at++)
        if (with->axes >> at & 1)
            fprintf(out, " over=%d", at);
    const bool has_order = with->order[0] != with->order[1];
    for (int at = 0; has_order && at < node->shape.rank; at++)
        fprintf(out, "%s%d", at ? "," : " order=", with->order[at]);
    for (int k = 0; with->labels && k < node->arg_count; k++)
        fprintf(out, "%s%s", k ? "," : " ", with->labels->operands[k]);
    if (with->labels)
        fprintf(out, "->%s", with->labels->result);
    if (with->slides)
        print_slides(with->slides, out);
}

static void print_node(const mf_graph *graph, const mf_node *node, FILE *out)
{
    fprintf(out, "%%%-4d = %s", node->id, node->op->name);
    for (int k = 0; k < node->arg_count; k++)
        fprintf(out, "%s%%%d", k ? ", " : " ", node->args[k]->id);
    print_attributes(node, out);
    fprintf(out, " : %s", mf_type_text(&graph->counts, node->dtype, &node->shape).text);
    if (node->name)
        fprintf(out, " \"%s\"", node->name);
    if (node->origin.file)
        fprintf(out, "  -- %sline %d", node->origin.backward ? "gradient of " : "", node->origin.line);
    fputc('\n', out);
}

void mf_print_graph(const mf_graph *graph, FILE *out)
{
    MF_EACH (mf_node *, node, graph->nodes)
        print_node(graph, *node, out);
    MF_EACH (mf_back_edge, back_edge, graph->back_edges)
        fprintf(out, "tie %%%d to %%%d\n", back_edge->previous->id, back_edge->next->id);
    MF_EACH (mf_named, output, graph->outputs)
        fprintf(out, "output \"%s\" = %%%d\n", output->name, output->node->id);
    MF_EACH (mf_node *, watched, graph->watched)
        fprintf(out, "watch %%%d\n", (*watched)->id);
    MF_EACH (mf_update, update, graph->updates)
        fprintf(out, "update %%%d = %%%d\n", update->target->id, update->value->id);
}
