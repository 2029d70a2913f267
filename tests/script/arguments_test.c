/* Every argument, setting and assigned field is obeyed or refused, and edition 1 keeps its own meanings.
 * Equal nodes are made only once, so `==` on two tensors says whether they compute the same. */
#include "data/text/text.h"
#include "script/scripts.h"

#define INPUTS                                                                           \
    OPENING "local x, v, i = mf.input('x', { 4, 4 }), mf.input('v', { 4 }), mf.iota(4) " \
            "local ids, out = mf.indices('ids', { 4 }), { outputs = { x = x } }\n"

typedef struct {
    const char *line, *words;
} mistake;

static void assert_all_refused(const mistake *mistakes, int count)
{
    for (int at = 0; at < count; at++) {
        char text[1024];
        snprintf(text, sizeof text, INPUTS "%s" ENDING, mistakes[at].line);
        assert_refused(text, 3, mistakes[at].words);
    }
}

/* Each line is the body of a function that must return true. */
static void assert_all_hold(const char *const *lines, int count, int edition)
{
    for (int at = 0; at < count; at++) {
        char text[1024];
        snprintf(text, sizeof text, INPUTS "assert((function() %s end)()) pcall(mf.model, out)", lines[at]);
        mf_script script;
        mf_error error;
        assert_succeeds(load_text(&script, text, &(mf_script_request){.edition = edition}, &error), error);
        mf_close_script(&script);
    }
}

static void a_window_or_a_group_that_does_not_fit_is_refused(void **state)
{
    (void)state;
    static const mistake mistakes[] = {
        {"nn.conv1d('c', 2, 5, { padding = 0 })(x)", "a window of 5 is larger than axis 0"},
        {"nn.max_pool2d(x:unsqueeze(-1), { 2, 7 })", "a window of 7 is larger than axis 1"},
        {"nn.conv2d('c', 2, 3)(x)", "2 axes of positions and then the channels"},
        {"nn.conv2d('c', 2, 3, { dilation = 3 })(x:unsqueeze(-1))",
         "a window of 7 (size 3, dilation 3) is larger"},
        {"nn.conv2d('c', 2, 3, { padding = 1 })(mf.input('z', { batch, 4, 4 }))", "unsqueeze(-1)"},
        {"nn.conv2d('c', 2, 1, { groups = 2 })(mf.input('z', { batch, 4, 4 }))", "rows of the count batch"},
        {"nn.max_pool2d(mf.input('z', { batch, 4, 4 }), 3, { stride = 1, padding = 1 })", "unsqueeze(-1)"},
        {"nn.avg_pool1d(mf.input('z', { batch, 4 }), 3, { stride = 1, padding = 1 })", "unsqueeze(-1)"},
        {"nn.conv2d('c', 2, { 3 })", "a list of 2"},
        {"nn.conv1d('c', 4, 3, { groups = 3 })", "3 groups do not divide 4 outputs"},
        {"nn.conv1d('c', 3, 3, { groups = 3 })(x)", "do not divide its 4 input channels"},
        {"nn.group_norm('g', 3)(x)", "do not divide its 4 input channels"},
        {"nn.avg_pool1d(x, 2, { padding = 2 })", "half of the size at most"},
        {"mf.input('z', { mf.count 'n' }):window(0, 3, { stride = 2 })", "is a count"},
        {"x:window(0, 3, { dilation = 1 << 62 })", "a distance may be"},
        {"x:pad({ 4, 0 }, { mode = 'reflect' })", "too short to reflect by 4"},
        {"x:pad { -3, -3 }", "0 or more"},
        {"x:split { 1, 2 }", "do not add up"},
        {"nn.rotary(x:slice(1, 1))", "an even width"},
        {"local z = mf.full({ 4 }, 0) mf.grad((v + z):sum(), z)", "x is a constant"},
        {"local h = v:scan(0, 0, function(a, b) return a + b end) mf.grad(h:sum(), h)", "a state of a scan"},
        {"mf.checkpoint(function(t) return t[1] end, { x })", "not in a table"},
        {"mf.grad(x, x)", "a float scalar"},
        {"mf.grad(x:detach():sum(), x)", "no gradient flows from y back to x"},
    };
    assert_all_refused(mistakes, MF_LENGTH(mistakes));
    static const char *const allowed[] = {
        "return nn.conv1d('c', 2, 3)(mf.input('z', { mf.count 'tokens', 4 })):size(-1) == 2",
        "local z = mf.input('z', { batch, mf.ragged('frames', batch), 4, 1 }) "
        "return nn.conv2d('c', 2, 3, { padding = 1 })(z):size(-1) == 2",
    };
    assert_all_hold(allowed, MF_LENGTH(allowed), 0);
}

static void every_public_function_has_a_signature(void **state)
{
    (void)state;
    mf_script script;
    mf_error error;
    const mf_script_request request = {
        .path = "tests/script/surface.lua", .library = "graphs", .modules = mf_text_modules};
    assert_succeeds(mf_load_script(&script, &request, &error), error);
    mf_close_script(&script);
}

static void arguments_may_be_named_as_in_pytorch(void **state)
{
    (void)state;
    const char *const lines[] = {
        "return x:sum { dim = 1 } == x:sum(1) and x:sum(1) ~= x:sum(0)",
        "return x:mean { dim = { 0, 1 }, keepdim = true } == x:mean(nil, true)",
        "return x:max(1, { keepdim = true }) == x:max(1):unsqueeze(1)",
        "return x:softmax { dim = -1 } == x:softmax(1)",
        "return x:var { dim = 1, correction = 0 } == x:var(1, { correction = 0 })",
        "return mf.concat({ x, x }, { dim = 1 }) == mf.concat({ x, x }, 1)",
        "return x:clamp { min = 0 } == x:clamp(0) and x:clamp { max = 0 } == x:clamp(nil, 0)",
        "return x:leaky_relu { negative_slope = 0.2 } == x:leaky_relu(0.2)",
        "return x:gelu 'none' == x:gelu() and x:gelu 'tanh' ~= x:gelu()",
        "return x:slice(1, 0, nil, nil) == x:slice(1.0, 0, false)",
        "return x:sum(mf.options { dim = 1 }) == x:sum(1)",
        "return mf.ragged('t', batch, { nonempty = true }).parent == batch",
        "return nn.linear('f', 2, { init = false })(nn.gru('rnn', 3)(x)):size(-1) == 2",
    };
    assert_all_hold(lines, MF_LENGTH(lines), 0);
}

static void arguments_that_do_not_fit_are_refused(void **state)
{
    (void)state;
    const mistake mistakes[] = {
        {"x:relu(true)", "true is one argument too many; write relu(x)"},
        {"nn.linear('f', 2)(x, x)", "too many"},
        {"nn.embedding('f', 4, 2)(ids, 0)", "too many"},
        {"nn.linear('f', 4, 2)", "settings must be a plain table of named fields, not 2"},
        {"nn.linear('f', 2, setmetatable({}, { __index = { bias = false } }))", "plain table"},
        {"nn.dropout(x, 0.5, false)", "named fields, not false"},
        {"x:var(1, false)", "write var(x, axes, { correction, keepdim })"},
        {"x:var { 1, correction = 0 }", "1 has no name"},
        {"x:sum(1, { dim = 0 })", "dim is given twice"},
        {"x:softmax {}", "0 items"},
        {"x:sum(1, { keepdim = 1 })", "keepdim must be true or false, not 1"},
        {"nn.attention(x, x, x, { causal = 'no' })", "causal must be true or false"},
        {"nn.lstm('f', 2, { bidirectional = 0 })", "bidirectional must be true or false"},
        {"require 'moonfuse.tasks.sentence' { lower_is_better = 'no' }", "true or false"},
        {"x:reshape({ 2, 8 }, 1)", "not both"},
        {"x:reshape { 2, 8, order = 'F' }", "the field \"order\""},
        {"mf.concat { x, x, dim = 1 }", "has no name"},
        {"mf.concat({ x, x, dim = 1 }, 0)", "the field \"dim\""},
        {"mf.concat({ x, nil, x }, 0)", "got nil as item 2"},
        {"mf.tensor { { 1, dtype = 'float' } }", "the field \"dtype\""},
        {"mf.full({ 2 }, 16777217)", "mf.tensor(value):expand(shape)"},
        {"x:scan(0, { v, reverse = true }, mf.maximum)", "the field \"reverse\""},
        {"x:slice(1, 0, 4, -1)", "step must be a whole number, 1 or more"},
        {"x:softplus(0)", "other than 0"},
        {"mf.adam { betas = { 0.9, 0.99, eps = 1 } }", "the field \"eps\""},
        {"mf.options { pool = { 'max', 'mean', default = 'mean' } }", "the field \"default\""},
        {"mf.options { name = 'a', recipe = { r = { name = {} } } }", "must be one value"},
        {"nn.cross_entropy(x, ids, { weight = x })", "one for each class"},
        {"mf.model { loss = x:sum(), pipeline = { train = print, files = { a = 'b' } } }", "the field \"a\""},
        {"mf.model { loss = x:sum(), pipeline = { train = print, stages = { a = { graph = 'a', options = { 1 "
         "} } } } }",
         "needs a name"},
    };
    assert_all_refused(mistakes, MF_LENGTH(mistakes));
}

static void settings_that_would_have_no_effect_are_refused(void **state)
{
    (void)state;
#define DECAYING(patterns) \
    "mf.model { loss = nn.linear('f', 1)(x):sum(), optimizer = mf.adamw { no_decay = { " patterns " } } }"
    const mistake mistakes[] = {
        {"nn.conv1d('f', 2, 3, { bias = false, bias_init = 1 })", "bias_init has no effect"},
        {"mf.sgd { nesterov = true }", "needs a momentum"},
        {"mf.adam { no_decay = { '*.bias' } }", "needs a weight_decay"},
        {DECAYING("'*.biases'"), "matches no parameter"},
        {DECAYING("'*.weight', 'bias'"), "no_decay has \"bias\""},
        {"nn.lstm('f', 2, { dropout = 0.5 })", "between layers"},
        {"nn.gru('f', 2)(x, { c0 = x })", "unknown field \"c0\""},
        {"mf.model { loss = x:sum(), task = {}, sizes = print }", "with no task"},
        {"mf.model { loss = x:sum(), pretrained = {} }", "needs a task"},
    };
    assert_all_refused(mistakes, MF_LENGTH(mistakes));
    const char *const allowed[] = {
        "return nn.lstm('f', 2, { layers = 1, dropout = 0.5 })",
        "return mf.adam { weight_decay = 0, no_decay = { '*.bias' } }",
        "return " DECAYING("'*.bias', '*LayerNorm*'"),
    };
    assert_all_hold(allowed, MF_LENGTH(allowed), 0);
}

static void assignments_that_nothing_would_read_are_refused(void **state)
{
    (void)state;
    const mistake mistakes[] = {
        {"nn.layer_norm('f').eps = 1", "has no field \"eps\""},
        {"nn.lstm('f', 2).dropout = 0.1", "it has weight_ih_l0"},
        {"x.requires_grad = false", "cannot be changed"},
        {"mf.adam().rate = 1", "\"rate\" of an optimizer cannot be assigned"},
        {"mf.normal().spread = 2", "an initialiser"},
        {"mf.options { width = 1 }.width = 2", "use -D"},
        {"mf.model(out).epochs = 3", "give it in the call of mf.model"},
        {"mf.model(out) out.loss = v:sum()", "\"loss\" of the model"},
        {"local all = out.outputs mf.model(out) all.v = v", "\"v\" of the outputs"},
        {"local p = { train = print } mf.model { loss = x:sum(), pipeline = p } p.train = error", "pipeline"},
        {"local w = mf.parameter('w', {}) mf.model { loss = w } w:freeze()", "freeze it before"},
        {"require 'moonfuse.tasks.sentence' {}.max_distance = 3", "give settings in the call"},
        {"mf.seed = 1", "no settings"},
        {"nn.training = false", "no settings"},
    };
    assert_all_refused(mistakes, MF_LENGTH(mistakes));
}

static void a_call_keeps_what_its_tables_held_then(void **state)
{
    (void)state;
    const char *const lines[] = {
        "local s = { bias = false } local f = nn.linear('f', 2, s) s.bias = true f(x) return not f.bias",
        "local betas = { 0.5, 0.5 } local adam = mf.adam { betas = betas } betas[1] = 'changed' "
        "return mf.model { loss = mf.parameter('w', {}), optimizer = adam }",
        "local seen = {} for key, value in pairs(mf.options { a = 1, b = 2 }) do seen[value] = key end "
        "return table.concat(seen) == 'ab'",
    };
    assert_all_hold(lines, MF_LENGTH(lines), 0);
}

static void float_masks_are_refused_with_advice(void **state)
{
    (void)state;
    const mistake mistakes[] = {
        {"nn.attention(x, x, x, { mask = x })", "for one of 0 and -inf write mask:eq(0)"},
        {"x:softmax(-1, x)", "for a mask of 0.0 and 1.0 write mask:ne(0)"},
        {"x:log_softmax { dim = -1, mask = x }", "mask:ne(0)"},
        {"x:masked_fill(x, 0)", "mask:ne(0)"},
        {"mf.where(x, x, 0)", "mask:ne(0)"},
        {"nn.attention(x, x, x, { mask = ids == 1 })", "use :eq and :ne"},
    };
    assert_all_refused(mistakes, MF_LENGTH(mistakes));
}

/* The names of the parameters that a script declares, each followed by a space. */
static void assert_declares(const char *line, const char *names)
{
    char text[1024], found[512] = "";
    snprintf(text, sizeof text, INPUTS "%s" ENDING, line);
    mf_script script;
    mf_error error;
    assert_succeeds(load_text(&script, text, NULL, &error), error);
    int length = 0;
    MF_EACH (mf_node *, node, script.graph->declared)
        if (mf_declared_as(*node, MF_PARAMETER))
            length += snprintf(found + length, sizeof found - (size_t)length, "%s ", (*node)->name);
    assert_string_equal(found, names);
    mf_close_script(&script);
}

static void a_tied_layer_declares_no_parameter_of_its_own(void **state)
{
    (void)state;
    assert_declares("local a, b = nn.embedding('a', 6, 4), nn.linear('b', 6) b.weight = a.weight b(x)",
                    "a.weight b.bias ");
    assert_declares("local a, b = nn.embedding('a', 6, 4), nn.linear('b', 6, { inputs = 4 }) "
                    "a.weight = b.weight assert(a(ids) == b.weight:gather(0, ids))",
                    "b.weight b.bias ");
    for (int at = 0; at < 4; at++) {
        const char *kinds[] = {"linear(name, 2)", "conv1d(name, 2, 3)", "layer_norm(name)",
                               "bilinear(name, 2)"};
        char line[512];
        snprintf(line, sizeof line,
                 "local function new(name) return nn.%s end local a, b, y = new 'a', new 'b', %s "
                 "local first = a(x, y) b.weight, b.bias = a.weight, a.bias assert(b(x, y) == first)",
                 kinds[at], at == 3 ? "x" : "nil");
        assert_declares(line, "a.weight a.bias ");
    }
    assert_declares("local a, b = nn.gru('a', 2, { inputs = 4 }), nn.gru('b', 2) "
                    "b.weight_ih_l0, b.weight_hh_l0 = a.weight_ih_l0, a.weight_hh_l0 b(x)",
                    "a.weight_ih_l0 a.weight_hh_l0 b.bias_ih_l0 b.bias_hh_l0 a.bias_ih_l0 a.bias_hh_l0 ");
    assert_declares("nn.embedding('unused', 2, 2) nn.linear('never_called', 2)", "unused.weight ");
}

static void a_tie_that_cannot_hold_is_refused(void **state)
{
    (void)state;
    const mistake mistakes[] = {
        {"nn.linear('a', 3).weight = x", "needs a weight of f32[3, inputs], not f32[4, 4]"},
        {"nn.linear('a', 4).bias = i", "not i32[4]"},
        {"local a = nn.layer_norm 'a' a.weight = v a.bias = x:flatten()", "needs a bias of f32[4]"},
        {"local a = nn.linear('a', 4) a.weight = x a(x:slice(1, 1))", "takes width 4"},
        {"local a = nn.linear('a', 4) a(x) a.weight = x", "before the first call"},
        {"nn.linear('a', 4).weight = nn.linear('b', 4).weight", "\"b\" has no weight yet"},
        {"nn.linear('a', 4).bias = nn.linear('b', 4, { bias = false }).bias", "not nil"},
        {"nn.linear('a', 4, { frozen = true }).weight = mf.parameter('w', { 4, 4 })", "is frozen"},
    };
    assert_all_refused(mistakes, MF_LENGTH(mistakes));
}

/* Each of these holds in the release that wrote format 1. */
static void edition_1_means_what_it_did(void **state)
{
    (void)state;
    const char *const lines[] = {
        "return x:softmax { dim = -1 } == x:softmax {} and x:sum { dim = 1 } == x:sum {}",
        "return x:var { 1, correction = 0 } == x:var(1) and x:var(1, true):dim() == 2",
        "return x:sum(1, { keepdim = 0 }) == x:sum(1, true)",
        "return x:gelu 'tanh' == x:gelu() and x:softplus(2) == x:softplus()",
        "return x:slice(1, 0, 4, 2) == x:slice(1, 0) and x:reshape({ 16 }, 1):dim() == 1",
        "return mf.concat { x, x, dim = 1 }:size(0) == 8 and mf.tensor { 1, dtype = 'float' }.dtype == 'int'",
        "return mf.where(x, x, 0) == mf.where(x:ne(0), x, 0) and x:softmax(1, x) ~= x:softmax(1)",
        "return nn.attention(x, x, x, { mask = x }) == nn.attention(x, x, x, { mask = x:ne(0) })",
        "return nn.attention(x, x, x, { causal = 'no' }) == nn.attention(x, x, x, { causal = true })",
        "local a = nn.linear('a', 4) a.weight = x a(x, x) return a.weight.name == 'a.weight'",
        "local a = nn.linear('a', 4, { inputs = 4 }) a.weight, a.bias = x, nil "
        "return a(x) == mf.einsum('...i,oi->...o', x, x)",
        "local a = nn.embedding('a', 4, 4) local own = a.weight a.weight = x "
        "return a(ids) == own:gather(0, ids)",
        "return nn.linear('a', 4).weight == nil and type(nn.lstm('b', 2, { dropout = 0.5 })) == 'function'",
        "local option = mf.options { a = 1 } option.a, option.b = 2, 3 return option.a + option.b == 5",
        "local w, sgd = mf.parameter('w', {}), mf.sgd { nesterov = true, no_decay = { 'b' } } sgd.rate = 1 "
        "local model = mf.model { loss = w, optimizer = sgd } model.epochs = 2 return w:freeze()",
        "local check = require 'moonfuse.check' "
        "return check.settings('f', nil, { a = 1 }).a == 1 and check.choice('f', 'a', { 'a' })",
    };
    assert_all_hold(lines, MF_LENGTH(lines), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_public_function_has_a_signature),
        cmocka_unit_test(a_window_or_a_group_that_does_not_fit_is_refused),
        cmocka_unit_test(arguments_may_be_named_as_in_pytorch),
        cmocka_unit_test(arguments_that_do_not_fit_are_refused),
        cmocka_unit_test(settings_that_would_have_no_effect_are_refused),
        cmocka_unit_test(assignments_that_nothing_would_read_are_refused),
        cmocka_unit_test(a_call_keeps_what_its_tables_held_then),
        cmocka_unit_test(float_masks_are_refused_with_advice),
        cmocka_unit_test(a_tied_layer_declares_no_parameter_of_its_own),
        cmocka_unit_test(a_tie_that_cannot_hold_is_refused),
        cmocka_unit_test(edition_1_means_what_it_did),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
