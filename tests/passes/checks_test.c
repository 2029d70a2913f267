/* The compiler's checks on itself refuse what a faulty pass might leave, and no fault can slip past a plan.
 */
#include <string.h>

#include "graphs/settings.h"
#include "passes/passes.h"
#include "script/scripts.h"

typedef struct {
    mf_script script;
    mf_graph *graph;
    mf_error error;
} fixture;

static const char model[] = OPENING "local w = mf.parameter('w', { 4, 4 })\n"
                                    "local first = mf.input('x', { batch, 4 }):matmul(w)\n"
                                    "local second = first:matmul(w)\n"
                                    "local third = second:matmul(second:transpose():matmul(second))\n"
                                    "local total = third:sum()\n"
                                    "return mf.model { outputs = { first = first }, loss = total }";

static int load(void **state)
{
    fixture *f = *state = test_calloc(1, sizeof *f);
    assert_succeeds(load_text(&f->script, model, NULL, &f->error), f->error);
    f->graph = f->script.graph;
    assert_succeeds(mf_verify_graph(f->graph, &f->error), f->error);
    return 0;
}

static int unload(void **state)
{
    mf_close_script(&((fixture *)*state)->script);
    test_free(*state);
    return 0;
}

/* Sets a field, expects the verifier's complaint, and puts the field back. */
#define ASSERT_REFUSED(f, field, wrong, words)                  \
    do {                                                        \
        const __typeof__(field) right = (field);                \
        (field) = (wrong);                                      \
        assert_false(mf_verify_graph((f)->graph, &(f)->error)); \
        assert_contains((f)->error.message, words);             \
        (field) = right;                                        \
    } while (0)

static void the_verifier_refuses_a_damaged_node(void **state)
{
    fixture *f = *state;
    mf_node *second = mf_find_named(f->graph, "second");
    mf_node stranger = *second->args[0];
    ASSERT_REFUSED(f, second->args[0], mf_find_named(f->graph, "third"), "argument 0 is not an earlier node");
    ASSERT_REFUSED(f, second->args[0], &stranger, "argument 0 is not an earlier node");
    ASSERT_REFUSED(f, second->args[1], NULL, "argument 1 is not an earlier node");
    ASSERT_REFUSED(f, second->args[1], second->args[0], "sizes differ");
    ASSERT_REFUSED(f, second->id, 0, "has the id 0");
    ASSERT_REFUSED(f, second->dtype, MF_INT, "its type does not follow");
    ASSERT_REFUSED(f, second->shape.axes[1], 5, "its type does not follow");
}

static void the_verifier_refuses_a_damaged_result(void **state)
{
    fixture *f = *state;
    mf_graph *graph = f->graph;
    mf_node *first = mf_find_named(graph, "first");
    mf_node stranger = *first;
    mf_update *update = &graph->updates.items[0];
    mf_node *integers = mf_constant(graph, MF_INT, update->target->shape, 0);
    MF_PUSH(graph->pool, graph->watched, first);
    ASSERT_REFUSED(f, graph->outputs.items[0].node, &stranger, "the output \"first\" is not in the graph");
    ASSERT_REFUSED(f, graph->loss, first, "the loss is not a scalar");
    ASSERT_REFUSED(f, update->value, first, "an update does not fit");
    ASSERT_REFUSED(f, update->value, integers, "an update does not fit");
    ASSERT_REFUSED(f, update->target, update->value, "an update does not fit");
    ASSERT_REFUSED(f, graph->watched.items[0], &stranger, "a watched node is not in the graph");
}

static mf_buffer *buffer_named(const mf_plan *plan, const char *name)
{
    MF_EACH (mf_buffer, buffer, plan->buffers)
        if (strcmp(buffer->name, name) == 0)
            return buffer;
    fail_msg("no buffer is named %s", name);
    return NULL;
}

static void assert_cannot_share(fixture *f, const char *name, const char *other, const char *words)
{
    const mf_settings settings = test_settings(false);
    const mf_plan *plan = mf_plan_program(f->graph, MF_EVALUATE, &settings, &f->error);
    assert_succeeds(plan && mf_check_slots(plan, &f->error), f->error);
    buffer_named(plan, name)->slot = buffer_named(plan, other)->slot;
    assert_false(mf_check_slots(plan, &f->error));
    assert_contains(f->error.message, words);
}

static void a_slot_that_is_reused_too_early_is_found(void **state)
{
    assert_cannot_share(*state, "third", "second", "a kernel finds \"second\" overwritten");
    assert_cannot_share(*state, "third", "first", "the output \"first\" is overwritten");
}

static const mf_plan *training_plan(fixture *f, const char *text, mf_blas_use blas)
{
    mf_close_script(&f->script);
    assert_succeeds(load_text(&f->script, text, NULL, &f->error), f->error);
    mf_settings settings = test_settings(true);
    settings.blas = blas;
    const mf_plan *plan = mf_plan_program(f->script.graph, MF_TRAIN, &settings, &f->error);
    assert_succeeds(plan, f->error);
    return plan;
}

/* The products in y and the gradient of w have the same strides, but only a gradient is watched. */
static void a_watched_product_does_not_share_the_code_of_an_unwatched_one(void **state)
{
    fixture *f = *state;
    const char *text = OPENING "local w, x = mf.parameter('w', { 4, 4 }), mf.input('x', { 4, 4 })\n"
                               "local other = mf.input('other', { 4, 4 })\n"
                               "local y = x:matmul(other) + other:matmul(x)\n"
                               "local z = mf.einsum('km,kn->mn', x, w)\n"
                               "return mf.model { loss = (y + z):tanh():sum() }";
    const mf_plan *plan = training_plan(f, text, MF_BLAS_ALWAYS);
    int watched = 0;
    MF_EACH (mf_kernel, kernel, plan->kernels)
        if (kernel->product.store.watched) {
            assert_non_null(plan->kernels.items[kernel->twin].product.store.watched);
            watched++;
        }
    assert_int_equal(watched, 1);
    assert_int_equal(plan->kernels.items[1].twin, 0);
}

/* A fault raised there would come too late to keep the weights as they were. */
static void no_index_is_checked_while_weights_are_written(void **state)
{
    fixture *f = *state;
    const char *text = OPENING "local rate = mf.tensor({ 0.1, 0.01 }):gather(0, mf.step_number():int() - 1)\n"
                               "local loss = mf.parameter('w', {}):tanh()\n"
                               "return mf.model { loss = loss, optimizer = mf.sgd { rate = rate } }";
    const mf_plan *plan = training_plan(f, text, MF_BLAS_BY_SHAPE);
    int checks = 0;
    MF_EACH (mf_kernel, kernel, plan->kernels) {
        const mf_expr_list exprs = mf_reachable(kernel->exprs, mf_kernel_roots(kernel));
        MF_EACH (mf_expr *, expr, exprs)
            if ((*expr)->kind == MF_CHECKED) {
                assert_true(kernel - plan->kernels.items < plan->first_update);
                checks++;
            }
    }
    assert_int_equal(checks, 1);
}

#define WITH_GRAPH(test) cmocka_unit_test_setup_teardown(test, load, unload)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GRAPH(the_verifier_refuses_a_damaged_node),
        WITH_GRAPH(the_verifier_refuses_a_damaged_result),
        WITH_GRAPH(a_slot_that_is_reused_too_early_is_found),
        WITH_GRAPH(a_watched_product_does_not_share_the_code_of_an_unwatched_one),
        WITH_GRAPH(no_index_is_checked_while_weights_are_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
