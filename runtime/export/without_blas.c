/* What the runtime asks of OpenBLAS, which no export's program wants. */
#include "../core/internal.h"

bool mf_choose_blas(const mf_program *program, mf_step *step, mf_error *error)
{
    (void)program, (void)step, (void)error;
    return true;
}
