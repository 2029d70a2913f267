/* A generation is the set of files that `gen` or `export` is about to write in a folder. */
#ifndef MF_MODEL_GEN_GENERATION_H
#define MF_MODEL_GEN_GENERATION_H

#include "model/folder/output.h"
#include "model/folder/ownership.h"
#include "model/graph/programs.h"

typedef struct {
    const char *name; /* inside the folder */
    const char *text;
    size_t size_bytes; /* if it is not text */
    /* A copy of a script or of a part of a model. One that was edited no longer fits the rest, and one that
     * is there already may be the original. */
    bool is_copy;
    mf_stamp *is_stamped; /* if not NULL, what shows it to be Moonfuse's where there is no record of it */
} mf_generated_file;

typedef struct {
    mf_pool *pool; /* the script's */
    const mf_script *script;
    const mf_settings *settings;
    mf_inputs inputs; /* which are never replaced */
    bool overwrite;   /* replaces files that were edited */
    bool is_stage;
    const char *folder;
    const char *name; /* the graph's, as a C identifier */
    bool for_cuda;
    const char *isa_flags; /* none for CUDA, whose C is only tables */

    /* The symbols of programs, each in files of that name. */
    const char *library[MF_TRAIN + 1]; /* by purpose, or NULL */
    const char *fused, *unfused;       /* the benchmark's, or NULL if the graph does not train */
    const char *origin;                /* what they came from: see mf_describe_origin */

    MF_LIST(mf_generated_file) files;
} mf_generation;

/* generation.c */

/* It replaces no edits, and knows of no inputs, until the caller sets those. */
mf_generation mf_start_generation(mf_script *script, const mf_settings *settings, const char *folder);
void mf_add_file(mf_generation *generation, const char *stem, const char *suffix, const char *text);
void mf_add_copies(mf_generation *generation, mf_named_texts files);
void mf_add_c_program(mf_generation *generation, const mf_plan *plan, const mf_settings *settings);

/* mf_read_file, with the text in a pool. */
const char *mf_read_into_pool(mf_pool *pool, const char *path, size_t *size_bytes, mf_error *error);

/* update.c */

/* Fails if the folder is a model's, or a part of one. */
bool mf_check_not_model(const char *folder, mf_error *error);

/* Writes the files, and removes those of an earlier run that are no longer wanted. Hand edits are kept if
 * their file would come out as before. If it would not, nothing is written, unless `overwrite` is set. A
 * file that no earlier run wrote is never replaced. */
bool mf_write_generation(const mf_generation *generation, mf_error *error);

#endif
