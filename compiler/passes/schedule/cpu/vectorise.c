/* Chooses the loop of a nest that runs by vectors, by estimating the time that each choice would take. */
#include <math.h>

#include "ir/ops/ops.h"
#include "passes/schedule/cpu/cpu.h"

/* Round estimates, in additions of vectors. A load or a store of neighbouring elements costs one. */
static const double runs_cost = 3;            /* a vector that may have a gap takes two loads and a blend */
static const double strided_lane_cost = 0.75; /* a gather instruction still loads each lane by itself */
static const double irregular_lane_cost = 2;  /* a scalar loop computes each address, and fills each lane */
static const double joining_lanes_cost = 16;  /* for each result whose terms are spread over the lanes */

static const double joining_vector_cost = 8; /* the same if they fill one vector, and so stay floats */

static double access_cost(mf_exprs *exprs, mf_expr *address, int variable, double lanes)
{
    const mf_expr *stride = mf_stride(exprs, address, variable);
    if (mf_index_is(stride, 0) || mf_index_is(stride, 1))
        return 1;
    if (mf_runs_of(exprs, address, variable).position)
        return runs_cost;
    return lanes * (stride ? strided_lane_cost : irregular_lane_cost);
}

static double iteration_cost(const mf_kernel *kernel, const mf_nest *nest, mf_expr_list exprs, int variable,
                             double lanes)
{
    double cost = 1;
    MF_EACH (mf_expr *, each, exprs) {
        const mf_expr *expr = *each;
        if (expr->kind == MF_LOAD)
            cost += access_cost(kernel->exprs, expr->args[0], variable, lanes);
        else if (expr->op)
            cost += expr->op->cost;
    }
    MF_EACH (mf_store, store, nest->stores)
        cost += access_cost(kernel->exprs, store->address, variable, lanes);
    return cost;
}

static double nest_cost(const mf_kernel *kernel, const mf_nest *nest, mf_expr_list exprs,
                        const mf_loop *vector, int lanes)
{
    const double vectors = ceil(vector->typical / lanes);
    double iterations = vectors;
    double results = 1;
    MF_EACH (mf_loop, loop, nest->loops) {
        iterations *= loop == vector ? 1 : loop->typical;
        results *= loop->kind == MF_FREE_LOOP ? loop->typical : 1;
    }
    return iterations * iteration_cost(kernel, nest, exprs, vector->variable, vector->typical / vectors) +
           (vector->kind == MF_REDUCED_LOOP
                ? results * (iterations <= results ? joining_vector_cost : joining_lanes_cost)
                : 0);
}

/* Lanes move in step, so a loop that decides another's extent cannot have them. */
static bool can_run_by_vectors(const mf_nest *nest, const mf_loop *candidate)
{
    MF_EACH (mf_loop, loop, nest->loops)
        if (loop->extent->loops >> candidate->variable & 1)
            return false;
    return candidate->kind != MF_ORDERED_LOOP && nest->sorted_keys == 0;
}

int mf_choose_vector_loop(const mf_kernel *kernel, const mf_nest *nest, int lanes)
{
    const mf_expr_list exprs = mf_nest_exprs(kernel, nest);
    int best = MF_NO_VECTORS;
    double best_cost = INFINITY;
    MF_EACH (mf_loop, loop, nest->loops) {
        const double cost = nest_cost(kernel, nest, exprs, loop, lanes);
        if (can_run_by_vectors(nest, loop) && cost <= best_cost) {
            best = loop->variable;
            best_cost = cost;
        }
    }
    return best;
}
