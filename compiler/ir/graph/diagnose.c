/* Messages about a script. */
#include <stdarg.h>
#include <string.h>

#include "ir/ops/ops.h"

enum { LONGEST_QUOTE = 200 }; /* bytes of a line: a round figure that leaves the message room for operands */

MF_PRINTF(2) static void append(mf_error *error, const char *format, ...)
{
    const size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}

/* Lua reports lines but not columns, so the mark covers the whole statement. */
static void quote_line(mf_error *error, const mf_origin *origin)
{
    const char *text = origin->text + strspn(origin->text, " \t");
    const int length = (int)strnlen(text, LONGEST_QUOTE);
    append(error, "\n%5d | %.*s\n      | ^", origin->line, length, text);
    for (int at = 1; at < length; at++)
        if (((unsigned char)text[at] & 0xC0) != 0x80) /* one mark a UTF-8 character */
            append(error, "~");
}

bool mf_fail_at(mf_error *error, const mf_origin *origin, const char *format, ...)
{
    mf_error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    if (!origin->file)
        return mf_fail(error, "%s", cause.message);
    mf_fail(error, "%s:%d: error: %s", origin->file, origin->line, cause.message);
    if (origin->text)
        quote_line(error, origin);
    return false;
}

static void describe(const mf_graph *graph, const mf_node *node)
{
    static const char *const roles[] = {
        [MF_INPUT] = "input", [MF_PARAMETER] = "parameter", [MF_STATE] = "state", [MF_CACHE] = "cache"};
    const bool declared = mf_is_declared(node);
    append(graph->error, "%s", mf_type_text(&graph->counts, node->dtype, &node->shape).text);
    if (declared)
        append(graph->error, ", %s \"%s\"", roles[node->with.declared->role], node->with.declared->name);
    if (node->origin.file && !node->op->is_anonymous)
        append(graph->error, ", %s at %s:%d", declared ? "declared" : "made", node->origin.file,
               node->origin.line);
}

bool mf_refuse(mf_graph *graph, mf_node *const *operands, int operand_count, const char *format, ...)
{
    mf_error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    mf_fail_at(graph->error, &graph->origin, "%s", cause.message);
    for (int k = 0; k < operand_count; k++) {
        if (operand_count > 2)
            append(graph->error, "\n  operand %d: ", k + 1);
        else
            append(graph->error, "\n  %s ", operand_count == 1 ? "operand:" : k == 0 ? "left: " : "right:");
        describe(graph, operands[k]);
    }
    return false;
}
