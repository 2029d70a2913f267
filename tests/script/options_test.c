/* Options, recipes and frozen parameters. */
#include "script/scripts.h"

static const char with_options[] =
    OPENING "local option = mf.options {\n"
            "  width = 8, rate = 0.5, bias = true, title = 'none',\n"
            "  pool = { 'max', 'mean' },\n"
            "  recipe = { small = { width = 2, rate = 1, bias = false } },\n"
            "}\n"
            "return mf.model { outputs = { x = mf.input('x', { option.width }) } }";

/* The options' final values as "key=value ...", or the error, for which the definitions must be to blame. */
static const char *outcome(const mf_definition *definitions, int count)
{
    static mf_error text;
    mf_script script;
    const mf_script_request request = {.definitions = definitions, .definition_count = count};
    const bool loaded = load_text(&script, with_options, &request, &text);
    assert_int_equal(script.wrong_usage, !loaded);
    if (loaded) {
        mf_fail(&text, "[%d]", (int)script.graph->outputs.items[0].node->shape.axes[0]);
        MF_EACH (const mf_definition, option, script.options)
            mf_fail(&text, "%s %s=%s", text.message, option->key, option->value);
    }
    mf_close_script(&script);
    return text.message;
}

#define OUTCOME(...) outcome((mf_definition[]){__VA_ARGS__}, MF_LENGTH(((mf_definition[]){__VA_ARGS__})))

static void defaults_are_recorded(void **state)
{
    (void)state;
    assert_string_equal(outcome(NULL, 0),
                        "[8] recipe=default bias=true pool=max rate=0.5 title=none width=8");
}

static void definitions_win_over_a_recipe_and_later_over_earlier(void **state)
{
    (void)state;
    assert_string_equal(OUTCOME({"recipe", "small"}),
                        "[2] recipe=small bias=false pool=max rate=1.0 title=none width=2");
    assert_contains(OUTCOME({"width", "3"}, {"width", "4"}, {"recipe", "small"}),
                    "[4] recipe=small bias=false");
}

static void values_are_read_as_people_type_them(void **state)
{
    (void)state;
    assert_string_equal(
        OUTCOME({"width", "1e2"}, {"rate", "3"}, {"bias", "False"}, {"pool", "MEAN"}, {"title", "7"}),
        "[100] recipe=default bias=false pool=mean rate=3.0 title=7 width=100");
    assert_contains(OUTCOME({"rate", "0.30000000000000004"}), "rate=0.30000000000000004 ");
}

static void a_bad_value_says_what_is_wanted(void **state)
{
    (void)state;
    assert_contains(OUTCOME({"width", "2.5"}), "-D width=2.5: the value must be a whole number");
    assert_contains(OUTCOME({"rate", "0,5"}), "must be a number");
    assert_contains(OUTCOME({"rate", ""}), "must be a number");
    assert_contains(OUTCOME({"bias", "maybe"}), "true or false");
    assert_contains(OUTCOME({"pool", "sum"}), "one of max, mean");
    assert_contains(OUTCOME({"recipe", "large"}), "one of default, small");
}

static void an_unknown_key_lists_the_known_ones(void **state)
{
    (void)state;
    assert_contains(OUTCOME({"widht", "3"}), "no such option; it has recipe, bias, pool, rate, title, width");
}

static void mistakes_in_declaring_options_are_the_scripts(void **state)
{
    (void)state;
    assert_refused(OPENING "local o = mf.options { a = 1 }\nprint(o.b)", 3, "no option \"b\"; there are a");
    assert_refused(OPENING "mf.options { a = 1, recipe = { unused = { b = 2 } } }", 2, "\"b\", which is not");
    assert_refused(OPENING "mf.options { a = 1, recipe = { unused = { a = 0.5 } } }", 2, "whole number");
    assert_refused(OPENING "mf.options { a = 1 }\nmf.options { a = 2 }", 3, "declared twice");
}

static void frozen_parameters_get_no_update(void **state)
{
    (void)state;
    const char *text =
        OPENING "local x = nn.embedding('a', 3, 3, { frozen = true })(mf.indices('i', { batch }))\n"
                "x = nn.linear('c', 3)(nn.linear('b', 3)(x))\n"
                "return mf.model { loss = x:sum(), optimizer = mf.sgd(), epochs = 7, batch = 9 }";
    const char *patterns[] = {"b.*", "*.bias", "d*"};
    mf_script script;
    mf_error error;
    assert_succeeds(
        load_text(&script, text, &(mf_script_request){.frozen = patterns, .frozen_count = 2}, &error), error);
    assert_int_equal(script.graph->updates.count, 1);
    assert_string_equal(script.graph->updates.items[0].target->with.declared->name, "c.weight");
    assert_int_equal(script.epochs, 7);
    assert_int_equal(script.batch, 9);
    mf_close_script(&script);

    assert_false(
        load_text(&script, text, &(mf_script_request){.frozen = patterns, .frozen_count = 3}, &error));
    assert_true(script.wrong_usage);
    assert_contains(error.message, "d* matches none of the parameters: a.weight b.weight");
    mf_close_script(&script);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_recorded),
        cmocka_unit_test(definitions_win_over_a_recipe_and_later_over_earlier),
        cmocka_unit_test(values_are_read_as_people_type_them),
        cmocka_unit_test(a_bad_value_says_what_is_wanted),
        cmocka_unit_test(an_unknown_key_lists_the_known_ones),
        cmocka_unit_test(mistakes_in_declaring_options_are_the_scripts),
        cmocka_unit_test(frozen_parameters_get_no_update),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
