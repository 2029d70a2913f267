/* Judges compiled results by the interpreter.
 *
 * How far float32 may stray from float64 depends on the graph: a gradient that cancels to zero is all noise,
 * and Adam magnifies noise. So the oracle measures it, by interpreting again with every value rounded to a
 * float. With a narrower precision, the operands of products are rounded to that as well.
 *
 * An integer must be exact. One that is decided by floats, near a tie or a threshold, may also be near what
 * it is seen to become when those floats stray. */
#ifndef MF_MODEL_TOOLS_ORACLE_H
#define MF_MODEL_TOOLS_ORACLE_H

#include "ir/graph/interpret.h"
#include "model/graph/workload.h"

/* One tensor to judge. */
typedef struct {
    const char *name;
    const mf_node *node;
    const mf_node *old; /* what an update replaces, or NULL */

    /* The oracle fills in these. */
    double *exact;
    double *low, *high;             /* of integers: the values that each element has been seen to take */
    double largest, error, allowed; /* the largest magnitude, the largest difference, and its limit */
    int64_t worst;                  /* the element with that difference */
} mf_result;

typedef struct {
    const mf_graph *graph; /* from mf_reference_graph, or one with the same nodes and other outputs */
    const mf_workload *workload;
    mf_interpreter interpreter;
    bool *is_summed;  /* by id: whether a sum of floats, whose own steps round too, depends on the node */
    bool *is_narrow;  /* by id: whether a product reads the node in a type that is narrower than a float */
    double *spacings; /* by id: between the levels of such a node, if that type is quantised */
    int rounding;     /* the one that is being tried */
    MF_LIST(mf_result) results; /* the graph's outputs, then its updates under their targets' names */
} mf_oracle;

/* Interprets the graph. Close the oracle even if this fails. */
bool mf_open_oracle(mf_oracle *oracle, const mf_graph *graph, const mf_workload *workload, mf_error *error);
void mf_close_oracle(mf_oracle *oracle);

/* Fails, at the line where it began, if a result is not finite in float32. An output may hold infinities that
 * the script put there, as a mask does. Call it before comparing. */
bool mf_check_finite(const mf_oracle *oracle, mf_error *error);

/* Compares every result with the tensor of its name. Returns the first that differs, or NULL. */
const mf_result *mf_compare_results(mf_oracle *oracle, const mf_tensors *outputs, const mf_tensors *updated);

/* A node in words, such as `the gradient's divide` or `tanh "hidden"`. */
const char *mf_describe_node(const mf_graph *graph, const mf_node *node);

#endif
