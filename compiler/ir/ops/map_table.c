/* Every elementwise primitive: its float64 meaning, its gradient, and its row in the table at the end. The
 * slopes at kinks, and the NaNs, are PyTorch's. */
#include <math.h>
#include <string.h>

#include "ir/ops/maps.h"

/* A meaning, as an expression in the arguments x[0], x[1] and x[2]. */
#define MEANING(name, expression)                 \
    static double name##_meaning(const double *x) \
    {                                             \
        return expression;                        \
    }

/* A gradient, as an expression in the arguments A, B and C, the result Y and the result's gradient g. */
#define GRADIENT(name, expression)                                                         \
    static mf_node *name##_gradient(mf_graph *graph, mf_node *node, mf_node *g, int which) \
    {                                                                                      \
        (void)graph, (void)node, (void)which;                                              \
        return expression;                                                                 \
    }
#define A (node->args[0])
#define B (node->args[1])
#define Y node
#define K(value) mf_scalar(graph, value)
#define OF(...) MF_APPLY(graph, __VA_ARGS__)
#define ADD(a, b) OF("add", a, b)
#define SUB(a, b) OF("subtract", a, b)
#define MUL(a, b) OF("multiply", a, b)
#define DIV(a, b) OF("divide", a, b)
#define NEG(a) OF("negate", a)

/* A tie shares the gradient. */
static mf_node *unless_less(mf_graph *graph, mf_node *g, mf_node *a, mf_node *b)
{
    return OF("where", OF("equal", a, b), MUL(g, K(0.5)), OF("where", OF("less", a, b), K(0), g));
}

static mf_node *power_by_base(mf_graph *graph, mf_node *node, mf_node *g)
{
    return mf_zero_unless(graph, OF("not_equal", B, K(0)), MUL(g, MUL(B, OF("power", A, SUB(B, K(1))))));
}

static mf_node *power_by_exponent(mf_graph *graph, mf_node *node, mf_node *g)
{
    mf_node *flat = MUL(OF("equal", A, K(0)), OF("less_equal", K(0), B));
    return OF("where", flat, K(0), MUL(g, MUL(Y, OF("log", A))));
}

/* clang-format off */
MEANING(copy, x[0])
MEANING(negate, -x[0])                      GRADIENT(negate, NEG(g))
MEANING(abs, fabs(x[0]))                    GRADIENT(abs, MUL(g, SUB(OF("less", K(0), A), OF("less", A, K(0)))))
MEANING(exp, exp(x[0]))                     GRADIENT(exp, MUL(g, Y))
MEANING(expm1, expm1(x[0]))                 GRADIENT(expm1, MUL(g, ADD(Y, K(1))))
MEANING(log, log(x[0]))                     GRADIENT(log, DIV(g, A))
MEANING(log1p, log1p(x[0]))                 GRADIENT(log1p, DIV(g, ADD(A, K(1))))
MEANING(sqrt, sqrt(x[0]))                   GRADIENT(sqrt, DIV(g, MUL(Y, K(2))))
MEANING(tanh, tanh(x[0]))                   GRADIENT(tanh, MUL(g, SUB(K(1), MUL(Y, Y))))
MEANING(sigmoid, 1 / (1 + exp(-x[0])))      GRADIENT(sigmoid, MUL(g, MUL(Y, SUB(K(1), Y))))
MEANING(relu, x[0] <= 0 ? 0 : x[0])         GRADIENT(relu, OF("where", OF("less_equal", Y, K(0)), K(0), g))
MEANING(erf, erf(x[0]))                     GRADIENT(erf, MUL(g, MUL(OF("exp", NEG(MUL(A, A))), K(M_2_SQRTPI))))
MEANING(sin, sin(x[0]))                     GRADIENT(sin, MUL(g, OF("cos", A)))
MEANING(cos, cos(x[0]))                     GRADIENT(cos, NEG(MUL(g, OF("sin", A))))
MEANING(floor, floor(x[0]))
MEANING(to_int, isnan(x[0]) ? 0 : fmax(INT32_MIN, fmin(trunc(x[0]), INT32_MAX)) + 0.0)
MEANING(to_bfloat16, isnormal(x[0]) ? x[0] - remainder(x[0], ldexp(1, ilogb(x[0]) - 7)) : x[0])
MEANING(add, x[0] + x[1])                   GRADIENT(add, g)
MEANING(subtract, x[0] - x[1])              GRADIENT(subtract, which == 0 ? g : NEG(g))
MEANING(multiply, x[0] * x[1])              GRADIENT(multiply, MUL(g, which == 0 ? B : A))
MEANING(divide, x[0] / x[1])                GRADIENT(divide, which == 0 ? DIV(g, B) : NEG(MUL(DIV(g, B), Y)))
MEANING(power, pow(x[0], x[1]))             GRADIENT(power, (which == 0 ? power_by_base : power_by_exponent)(graph, node, g))
MEANING(maximum, isnan(x[0]) || x[0] > x[1] ? x[0] : x[1])
GRADIENT(maximum, unless_less(graph, g, node->args[which], node->args[1 - which]))
MEANING(minimum, isnan(x[0]) || x[0] < x[1] ? x[0] : x[1])
GRADIENT(minimum, unless_less(graph, g, node->args[1 - which], node->args[which]))
MEANING(less, x[0] < x[1])
MEANING(less_equal, x[0] <= x[1])
MEANING(equal, x[0] == x[1])
MEANING(not_equal, x[0] != x[1])
MEANING(where, x[0] != 0 ? x[1] : x[2])     GRADIENT(where, which == 1 ? OF("where", A, g, K(0)) : OF("where", A, K(0), g))

#define to_float_meaning copy_meaning
#define MAP(name_, arity_, typing_, gradient_, cost_, noun_, code_)                                            \
    {.name = #name_, .fusion = MF_MAP, .infer = mf_infer_map, .gradient = (gradient_),                         \
     .interpret = mf_interpret_map, .element = mf_map_element, .shared_axes = mf_map_shares, .cost = (cost_),  \
     .arity = (arity_), .typing = (typing_), .meaning = name_##_meaning, .code = (code_), .noun = (noun_)}

static const mf_op maps[] = {
    /*  name      arity  types            gradient          cost  noun          code */
    MAP(copy,       1, MF_ON_NUMBERS,   add_gradient,       0, "copy",       "$0"),
    MAP(negate,     1, MF_ON_NUMBERS,   negate_gradient,    1, "negated",    "-$0"),
    MAP(abs,        1, MF_ON_NUMBERS,   abs_gradient,       1, "magnitude",  "mf_abs($0)"),
    MAP(exp,        1, MF_ON_FLOATS,    exp_gradient,      14, "exponential", "mf_exp($0)"),
    MAP(expm1,      1, MF_ON_FLOATS,    expm1_gradient,    16, "growth",     "mf_expm1($0)"),
    MAP(log,        1, MF_ON_FLOATS,    log_gradient,      20, "logarithm",  "mf_log($0)"),
    MAP(log1p,      1, MF_ON_FLOATS,    log1p_gradient,    24, "logarithm",  "mf_log1p($0)"),
    MAP(sqrt,       1, MF_ON_FLOATS,    sqrt_gradient,      8, "root",       "mf_sqrt($0)"),
    MAP(tanh,       1, MF_ON_FLOATS,    tanh_gradient,     24, "squashed",   "mf_tanh($0)"),
    MAP(sigmoid,    1, MF_ON_FLOATS,    sigmoid_gradient,  20, "gate",       "mf_sigmoid($0)"),
    MAP(relu,       1, MF_ON_FLOATS,    relu_gradient,      2, "active",     "mf_relu($0)"),
    MAP(erf,        1, MF_ON_FLOATS,    erf_gradient,      30, "area",       "mf_erf($0)"),
    MAP(sin,        1, MF_ON_FLOATS,    sin_gradient,     100, "sine",       "mf_sin($0)"),
    MAP(cos,        1, MF_ON_FLOATS,    cos_gradient,     100, "cosine",     "mf_cos($0)"),
    MAP(floor,      1, MF_ON_FLOATS,    NULL,               1, "whole",      "mf_floor($0)"),
    MAP(to_float,   1, MF_INT_TO_FLOAT, NULL,               1, "real",       "mf_to_float($0)"),
    MAP(to_int,     1, MF_FLOAT_TO_INT, NULL,               2, "whole",      "mf_to_int($0)"),
    MAP(add,        2, MF_ON_NUMBERS,   add_gradient,       1, "sum",        "$0 + $1"),
    MAP(subtract,   2, MF_ON_NUMBERS,   subtract_gradient,  1, "difference", "$0 - $1"),
    MAP(multiply,   2, MF_ON_NUMBERS,   multiply_gradient,  1, "product",    "$0 * $1"),
    MAP(divide,     2, MF_ON_FLOATS,    divide_gradient,    4, "ratio",      "$0 / $1"),
    MAP(power,      2, MF_ON_FLOATS,    power_gradient,   100, "power",      "mf_power($0, $1)"),
    MAP(maximum,    2, MF_ON_NUMBERS,   maximum_gradient,   2, "larger",     "mf_maximum($0, $1)"),
    MAP(minimum,    2, MF_ON_NUMBERS,   minimum_gradient,   2, "smaller",    "mf_minimum($0, $1)"),
    MAP(less,       2, MF_COMPARES,     NULL,               1, "below",      "mf_less($0, $1)"),
    MAP(less_equal, 2, MF_COMPARES,     NULL,               1, "within",     "mf_less_equal($0, $1)"),
    MAP(equal,      2, MF_COMPARES,     NULL,               1, "matches",    "mf_equal($0, $1)"),
    MAP(not_equal,  2, MF_COMPARES,     NULL,               1, "differs",    "mf_not_equal($0, $1)"),
    MAP(where,      3, MF_SELECTS,      where_gradient,     1, "chosen",     "mf_where($0, $1, $2)"),
};

/* Not in the table, since only a pass may make one. */
const mf_op mf_to_bfloat16_op = MAP(to_bfloat16, 1, MF_ON_FLOATS, NULL, 4, "rounded", "mf_to_bfloat16($0)");
/* clang-format on */

const mf_op *mf_find_map(const char *name)
{
    for (int at = 0; at < MF_LENGTH(maps); at++)
        if (strcmp(maps[at].name, name) == 0)
            return &maps[at];
    return NULL;
}
