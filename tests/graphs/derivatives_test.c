/* Checks the gradient rules against finite differences, in the float64 interpreter, on random graphs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/graph/interpret.h"
#include "ir/ops/ops.h"
#include "moonfuse/random.h"
#include "passes/pipeline.h"
#include "script/script.h"
#include "support/test.h"

enum { USUAL_GRAPHS = 600 };

/* clang-format off */
static const char *const primitives[] = {
    "declared", "literal", "constant", "iota", "random", "size", "step_number", "total_steps",
    "copy", "negate", "abs", "exp", "expm1", "log", "log1p", "sqrt", "tanh", "sigmoid", "relu", "erf", "sin", "cos", "floor",
    "to_float", "to_int", "add", "subtract", "multiply", "divide", "power", "maximum", "minimum",
    "less", "less_equal", "equal", "not_equal", "where",
    "floor_divide", "remainder", "int_quotient", "int_remainder", "int_power", "bitwise_and", "bitwise_or", "bitwise_xor",
    "shift_left", "shift_right", "checked_divisor", "checked_mask", "checked_fit",
    "reshape", "transpose", "broadcast", "slice", "concat", "shift", "window", "sum", "prod", "max", "argmax",
    "argsort", "gather", "scatter_add", "scatter_max", "contraction", "previous", "attention", "logsumexp",
    "stop_gradient", "if_training", "gradient_of", "clone", "pinned", "checkpoint",
};
/* clang-format on */

static void note_primitives(const mf_graph *graph, bool *seen)
{
    for (int id = 0; id < graph->nodes.count; id++) {
        const char *name = graph->nodes.items[id]->op->name;
        int at = 0;
        while (at < MF_LENGTH(primitives) && strcmp(primitives[at], name) != 0)
            at++;
        if (at == MF_LENGTH(primitives))
            fail_msg("%s is not in this test's list", name);
        seen[at] = true;
    }
}

static double *values_of(const mf_interpreter *interpreter, const char *output)
{
    MF_EACH (const mf_named, named, interpreter->graph->outputs)
        if (strcmp(named->name, output) == 0)
            return interpreter->values[named->node->id];
    fail_msg("there is no output %s", output);
    return NULL;
}

static int64_t elements_of(const mf_interpreter *interpreter, const mf_node *node)
{
    return mf_element_count(&interpreter->graph->counts, &interpreter->sizes, &node->shape);
}

/* In [-1, 1), and the same for the same arguments. */
static double draw(uint64_t seed, const mf_node *node, int64_t at)
{
    return (double)(mf_mix64(mf_random_key(seed, node->id, at)) >> 11) * 0x1p-52 - 1;
}

/* An index that is too large is clamped, in the same way forward and backward. */
static void fill_declared(mf_interpreter *interpreter)
{
    for (int n = 0; n < interpreter->graph->declared.count; n++) {
        const mf_node *node = interpreter->graph->declared.items[n];
        for (int64_t at = 0; at < elements_of(interpreter, node); at++) {
            const double value = draw(interpreter->seed, node, at);
            interpreter->values[node->id][at] = node->dtype == MF_INT ? floor(2 * value + 2) : value;
        }
    }
}

/* Moves a parameter along a random direction of its own, and gives the loss there. */
static double loss_after_moving(mf_interpreter *interpreter, const mf_node *parameter, double distance)
{
    for (int64_t at = 0; at < elements_of(interpreter, parameter); at++)
        interpreter->values[parameter->id][at] += distance * draw(0, parameter, at);
    mf_interpret(interpreter);
    return *values_of(interpreter, "loss");
}

static void check_slope(mf_interpreter *interpreter, const mf_node *parameter)
{
    const double step = 1e-6;
    const double ahead = loss_after_moving(interpreter, parameter, step);
    const double measured = (ahead - loss_after_moving(interpreter, parameter, -2 * step)) / (2 * step);
    loss_after_moving(interpreter, parameter, step);

    const char *name = mf_format(interpreter->graph->pool, "grad.%s", parameter->with.declared->name);
    const double *gradient = values_of(interpreter, name);
    double derived = 0;
    for (int64_t at = 0; at < elements_of(interpreter, parameter); at++)
        derived += gradient[at] * draw(0, parameter, at);
    if (!(fabs(derived - measured) <= 1e-6 * fabs(measured) + 1e-8))
        fail_msg("seed %d: %s gives the slope %.10g, but the loss has %.10g", (int)interpreter->seed, name,
                 derived, measured);
}

static void check_graph(int seed, bool *seen)
{
    static const int32_t tokens[] = {3, 0, 1, 4}, items[] = {2, 1, 0, 3};
    char seed_text[16];
    snprintf(seed_text, sizeof seed_text, "%d", seed);
    const mf_definition definitions[] = {
        {"seed", seed_text}, {"parts", "1"}, {"widest", "4"}, {"smooth", "true"}};
    const mf_script_request request = {.path = "tests/graphs/random.lua",
                                       .library = "graphs",
                                       .definitions = definitions,
                                       .definition_count = MF_LENGTH(definitions)};
    mf_script script;
    mf_error error;
    assert_succeeds(mf_load_script(&script, &request, &error), error);
    note_primitives(script.graph, seen);

    mf_interpreter interpreter = {.graph = mf_reference_graph(script.graph, MF_DIFFERENTIATE, &error),
                                  .sizes = {.rows = {4, 3}, .lengths = {NULL, NULL, tokens, items}},
                                  .seed = (uint64_t)seed,
                                  .step_number = 2,
                                  .total_steps = 5};
    assert_succeeds(interpreter.graph && mf_verify_graph(interpreter.graph, &error), error);
    assert_succeeds(mf_open_interpreter(&interpreter, &error), error);
    fill_declared(&interpreter);
    for (int n = 0; n < interpreter.graph->declared.count; n++)
        if (mf_declared_as(interpreter.graph->declared.items[n], MF_PARAMETER))
            check_slope(&interpreter, interpreter.graph->declared.items[n]);
    mf_close_interpreter(&interpreter);
    mf_close_script(&script);
}

static void every_primitives_gradient_matches_finite_differences(void **state)
{
    (void)state;
    const char *asked = getenv("MOONFUSE_RANDOM_GRAPHS");
    const long graphs = asked ? strtol(asked, NULL, 10) : 0;
    bool seen[MF_LENGTH(primitives)] = {0};
    for (int seed = 1; seed <= graphs || seed <= USUAL_GRAPHS; seed++)
        check_graph(seed, seen);
    for (int at = 0; at < MF_LENGTH(primitives); at++)
        if (!seen[at])
            fail_msg("no graph had %s", primitives[at]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_primitives_gradient_matches_finite_differences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
