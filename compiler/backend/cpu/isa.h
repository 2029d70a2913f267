/* The instruction sets that C is generated for. */
#ifndef MF_BACKEND_CPU_ISA_H
#define MF_BACKEND_CPU_ISA_H

#include "moonfuse/error.h"
#include "passes/target.h"

typedef enum { MF_AVX512, MF_AVX2, MF_NEON } mf_isa; /* the best first */
enum { MF_ISA_COUNT = MF_NEON + 1 };

const char *mf_isa_name(mf_isa isa);
bool mf_parse_isa(const char *name, mf_isa *isa, mf_error *error);

/* Floats in a vector: the MF_LANES of generated code. */
int mf_isa_lanes(mf_isa isa);

/* The hardware that it stands for. The caches are this machine's, if it runs the instruction set and tells
 * their sizes, unless the code is for any machine. Otherwise they are typical ones. */
mf_target mf_isa_target(mf_isa isa, bool for_any_machine);

/* The C compiler's flags that enable it, with spaces between them. */
const char *mf_isa_flags(mf_isa isa, mf_dtype precision);

/* Whether it lacks instructions for products of that type: on this machine, or if it is for another, on all.
 */
bool mf_isa_emulates(mf_isa isa, mf_dtype precision);

/* The best that this machine runs. If it runs none, the least of its architecture, which mf_check_isa
 * refuses. */
mf_isa mf_best_isa(void);

bool mf_isa_runs_here(mf_isa isa);

/* The same, with a message that says what to do instead. */
bool mf_check_isa(mf_isa isa, mf_error *error);

#endif
