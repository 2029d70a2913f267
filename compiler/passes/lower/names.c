/* Names for the values that are stored. The first of these rules that applies gives each its name.
 *
 *     the script named it                       hidden, or for its gradient d_hidden
 *     a rearranged copy of a parameter          conv.weight_transpose
 *     a layer's result, from its parameters     attention.query, from attention.query.weight and .bias
 *     the gradient that a layer passes back     d_attention.query_input
 *     a step of the optimizer                   the named value that it leads to, and its own operation
 *     any other                                 the result of its line, and its own operation: loss_total */
#include <string.h>

#include "ir/graph/scans.h"
#include "passes/lower/lower.h"

typedef struct {
    const mf_compilation *compilation;
    mf_pool *pool, *scratch;
    mf_set lines; /* of line_result */

    /* By id. */
    bool *in_optimizer;
    const mf_node **parameters; /* the last that it reads, other than through a stored value; or NULL */
    const mf_node **goals;      /* in the optimizer: the first named node that it leads to, or NULL */
} namer;

/* Marks what is neither behind an output nor a gradient. */
static void find_optimizer(namer *n)
{
    const mf_graph *graph = n->compilation->graph;
    MF_EACH (mf_named, output, graph->outputs)
        n->in_optimizer[output->node->id] = true;
    mf_mark_sources(graph, n->in_optimizer, NULL);
    MF_EACH (mf_node *, node, graph->nodes)
        n->in_optimizer[(*node)->id] = !n->in_optimizer[(*node)->id] && !(*node)->origin.backward;
}

static void find_parameters(namer *n)
{
    MF_EACH (mf_node *, each, n->compilation->graph->nodes) {
        const mf_node *node = *each;
        for (int k = 0; k < node->arg_count; k++) {
            const mf_node *arg = node->args[k];
            const mf_placement placement = n->compilation->decisions[arg->id].placement;
            if (mf_declared_as(arg, MF_PARAMETER))
                n->parameters[node->id] = arg;
            else if ((placement == MF_INLINED || placement == MF_HAS_EPILOGUE) && n->parameters[arg->id])
                n->parameters[node->id] = n->parameters[arg->id];
        }
    }
}

static void find_goals(namer *n)
{
    const mf_graph *graph = n->compilation->graph;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const mf_node *node = graph->nodes.items[id];
        const mf_node *goal = node->name && !node->with.declared ? node : n->goals[id];
        for (int k = 0; n->in_optimizer[id] && goal && k < node->arg_count; k++)
            n->goals[node->args[k]->id] = goal;
    }
}

/* The results of lines */

typedef struct {
    mf_origin line;
    const mf_node *result; /* or NULL */
} line_result;

static bool same_line(const void *left, const void *right)
{
    const mf_origin *a = left, *b = right;
    return a->file == b->file && a->line == b->line;
}

static line_result *line_of(namer *n, const mf_node *node)
{
    const uint64_t hash = mf_hash((uintptr_t)node->origin.file, (uint64_t)node->origin.line);
    line_result *found = mf_set_find(&n->lines, hash, &node->origin, same_line);
    if (!found) {
        found = mf_duplicate(n->scratch, &(line_result){.line = node->origin}, sizeof *found);
        mf_set_add(n->scratch, &n->lines, hash, found);
    }
    return found;
}

static bool may_be_result(const namer *n, const mf_node *node)
{
    return node->name && !node->origin.backward && !node->with.declared && !n->in_optimizer[node->id];
}

/* Naming */

static const char *noun_of(const mf_node *node)
{
    return node->op->noun ? node->op->noun : node->op->name;
}

static bool only_rearranges(const mf_node *node, const mf_node *source)
{
    while (node->op->fusion == MF_VIEW)
        node = node->args[0];
    return node == source;
}

/* A parameter "attention.query.weight" belongs to the layer "attention.query". NULL if no rule applies. */
static const char *name_by_parameter(const namer *n, const mf_node *node)
{
    const mf_node *parameter = n->parameters[node->id];
    if (!parameter || n->in_optimizer[node->id])
        return NULL;
    const char *name = parameter->with.declared->name, *last_dot = strrchr(name, '.');
    if (only_rearranges(node, parameter))
        return mf_format(n->pool, "%s_%s", name, noun_of(node));
    const bool is_product = node->op->fusion == MF_PRODUCT;
    if (!last_dot || !(is_product || (node->op->fusion == MF_MAP && !node->origin.backward)))
        return NULL;
    return mf_format(n->pool, node->origin.backward ? "d_%.*s_input" : "%.*s", (int)(last_dot - name), name);
}

static const mf_node *under_views(const mf_node *node)
{
    while (node->op->fusion == MF_VIEW && !node->name)
        node = node->args[0];
    return node;
}

static const char *name_of(namer *n, const mf_node *node)
{
    if (node->with.declared || node->name)
        return node->with.declared ? node->with.declared->name : node->name;
    if (node->op == &mf_convert_op || node->op == &mf_pack_op)
        return mf_format(n->pool, "%s_%s", name_of(n, under_views(node->args[0])), node->op->noun);
    const char *name = name_by_parameter(n, node);
    if (name)
        return name;
    const mf_node *owner = n->in_optimizer[node->id] ? n->goals[node->id] : line_of(n, node)->result;
    return mf_format(n->pool, "%s%s%s%s", node->origin.backward ? "d_" : "", owner ? owner->name : "",
                     owner ? "_" : "", noun_of(node));
}

/* A line in a function or a loop runs several times, and the last named node of each run is a result. A node
 * takes its line's next result, or the last of all if none follows it. */
static void name_all(namer *n, const char **names)
{
    const mf_graph *graph = n->compilation->graph;
    MF_EACH (mf_node *, node, graph->nodes)
        if (may_be_result(n, *node))
            line_of(n, *node)->result = *node;
    const mf_node *result = NULL;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const mf_node *node = graph->nodes.items[id];
        if (may_be_result(n, node) && !(result && same_line(&result->origin, &node->origin)))
            result = line_of(n, node)->result = node;
        if (n->compilation->decisions[id].placement != MF_INLINED)
            names[id] = name_of(n, node);
    }
}

const char **mf_name_stored_nodes(const mf_compilation *compilation)
{
    const int count = compilation->graph->nodes.count;
    mf_pool *scratch = mf_new_child_pool(compilation->pool);
    namer n = {compilation,
               compilation->pool,
               scratch,
               .in_optimizer = MF_NEW(scratch, bool, count),
               .parameters = MF_NEW(scratch, const mf_node *, count),
               .goals = MF_NEW(scratch, const mf_node *, count)};
    find_optimizer(&n);
    find_parameters(&n);
    find_goals(&n);
    const char **names = MF_NEW(n.pool, const char *, count);
    name_all(&n, names);
    mf_free_pool(scratch);
    return names;
}
