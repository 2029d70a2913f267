/* The parts of the verb `gen`, some of which `export` shares. */
#ifndef MF_COMMAND_GEN_GEN_H
#define MF_COMMAND_GEN_GEN_H

#include "command/command.h"

typedef struct {
    const char *name; /* inside the folder */
    const char *text;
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
    bool needs_blas;

    MF_LIST(mf_generated_file) files;
} mf_generation;

/* With --train, this folder gets a copy of the script, so that a model carries the graph that its code came
 * from. */
#define MF_GRAPH_COPY "graph"

mf_generation mf_start_generation(mf_script *script, const mf_arguments *arguments, const char *folder);
void mf_add_c_program(mf_generation *generation, const mf_plan *plan, const mf_settings *settings);

/* Whether mf_write_generation has written there. */
bool mf_is_generated(const char *folder);

/* The folder must exist. */
bool mf_print_makefile(const mf_generation *generation, FILE *out, mf_error *error);

/* For a build system that runs `gen`: a rule of make's that --depfile depends on each script. */
void mf_print_dependencies(const mf_generation *generation, FILE *out);

/* Writes the files, and removes those of an earlier run that are no longer wanted. Hand edits are kept if
 * their file would come out as before. If it would not, nothing is written, unless --overwrite was given. */
bool mf_write_generation(const mf_generation *generation, mf_error *error);

#endif
