#include "model/gen/generation.h"

#include <stdlib.h>

#include "backend/common/names.h"

mf_generation mf_start_generation(mf_script *script, const mf_settings *settings, const char *folder)
{
    const bool for_cuda = settings->device == MF_CUDA;
    return (mf_generation){.for_cuda = for_cuda,
                           .isa_flags = for_cuda ? "" : mf_isa_flags(settings->isa, settings->precision),
                           .pool = &script->pool,
                           .settings = settings,
                           .script = script,
                           .name = mf_identifier(&script->pool, script->graph->name),

                           .folder = folder};
}

void mf_add_file(mf_generation *generation, const char *stem, const char *suffix, const char *text)
{
    const char *name = mf_format(generation->pool, "%s%s", stem, suffix);
    MF_PUSH(generation->pool, generation->files, (mf_generated_file){name, .text = text});
}

void mf_add_copies(mf_generation *generation, mf_named_texts files)
{
    MF_EACH (const mf_named_text, file, files)
        MF_PUSH(generation->pool, generation->files,
                (mf_generated_file){file->name, file->text, .is_copy = true});
}

void mf_add_c_program(mf_generation *generation, const mf_plan *plan, const mf_settings *settings)
{
    mf_text source;
    mf_emit_c(plan, settings, mf_start_text(&source));
    mf_add_file(generation, mf_program_symbol(plan), ".c", mf_finish_text(generation->pool, &source));
}

const char *mf_read_into_pool(mf_pool *pool, const char *path, size_t *size_bytes, mf_error *error)
{
    size_t read_bytes = 0;
    char *bytes = mf_read_file(path, &read_bytes, error);
    const char *kept = bytes ? mf_duplicate(pool, bytes, read_bytes + 1) : NULL;
    free(bytes);
    if (size_bytes)
        *size_bytes = read_bytes;
    return kept;
}
