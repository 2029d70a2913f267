/* The parts of the verb `gen`, some of which `export` shares. */
#ifndef MF_MODEL_GEN_GEN_H
#define MF_MODEL_GEN_GEN_H

#include "model/folder/output.h"
#include "model/folder/ownership.h"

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
    const mf_arguments *arguments;
    const mf_script *script;
    bool is_stage;
    const char *folder;
    const char *name; /* the graph's, as a C identifier */
    bool for_cuda;
    const char *isa_flags; /* none for CUDA, whose C is only tables */

    /* The symbols of programs, each in files of that name. */
    const char *library[MF_TRAIN + 1]; /* by purpose, or NULL */
    const char *fused, *unfused;       /* the benchmark's, or NULL if the graph does not train */
    const char *origin;                /* what they came from: see library.h */

    MF_LIST(mf_generated_file) files;
} mf_generation;

mf_generation mf_start_generation(mf_script *script, const mf_arguments *arguments, const char *folder);
void mf_add_copies(mf_generation *generation, mf_named_texts files);
void mf_add_c_program(mf_generation *generation, const mf_plan *plan, const mf_settings *settings);

/* Fails if the folder is a model's, or a part of one. */
bool mf_check_not_model(const char *folder, mf_error *error);

/* The folder must exist. */
bool mf_print_makefile(const mf_generation *generation, FILE *out, mf_error *error);

/* For a build system that runs `gen`: a rule of make's that --depfile depends on each script. */
void mf_print_dependencies(const mf_generation *generation, FILE *out);

/* Whether a file is such a rule. */
bool mf_is_depfile(const char *path);

/* Writes the files, and removes those of an earlier run that are no longer wanted. Hand edits are kept if
 * their file would come out as before. If it would not, nothing is written, unless --overwrite was given. A
 * file that no earlier run wrote is never replaced. */
bool mf_write_generation(const mf_generation *generation, mf_error *error);

#endif
