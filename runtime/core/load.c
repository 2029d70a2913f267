/* Runs a load-time program a kernel at a time. Each result is allocated just before its kernel, and each
 * operand freed just after its last, so that a model's plain and packed weights are never all in memory
 * together. */
#include "backend.h"

mf_short_text mf_derived_name(const mf_program *program, int buffer)
{
    mf_short_text name;
    snprintf(name.text, sizeof name.text, "%.200s (%d)", program->buffers[buffer].name, buffer);
    return name;
}

static bool allocate_results(mf_runner *runner, mf_derived *derived, int kernel, mf_error *error)
{
    const mf_program *program = runner->program;
    for (int at = 0; at < program->buffer_count; at++) {
        const mf_buffer *buffer = &program->buffers[at];
        if (buffer->role != MF_DERIVED || buffer->made_after != kernel)
            continue;
        /* It starts as zeros, since an export may store it with its padding. */
        runner->weights[at] = mf_add_tensor(&derived->tensors, mf_derived_name(program, at).text,
                                            buffer->dtype, buffer->shape, error);
        if (!runner->weights[at])
            return false;
    }
    return true;
}

static void drop_dead_operands(mf_runner *runner, int done, bool discards)
{
    const mf_program *program = runner->program;
    for (int at = 0; at < program->buffer_count; at++) {
        if (program->buffers[at].freed_after != done)
            continue;
        if (discards || program->buffers[at].role == MF_DERIVED)
            mf_discard_elements(runner->weights[at]);
        runner->weights[at] = NULL;
    }
}

bool mf_run_load_program(mf_runner *runner, mf_derived *derived, bool discards, mf_error *error)
{
    derived->program = runner->program;
    for (int kernel = 0; kernel < runner->program->load_count; kernel++) {
        if (!allocate_results(runner, derived, kernel, error) ||
            !runner->backend->load(runner, kernel, error))
            return mf_fail_in(error, "while the weights were prepared");
        drop_dead_operands(runner, kernel + 1, discards);
    }
    return true;
}
