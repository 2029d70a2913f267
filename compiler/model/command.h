/* What the verbs share: their description, their arguments, and the way from arguments to a graph. */
#ifndef MF_MODEL_COMMAND_H
#define MF_MODEL_COMMAND_H

#include "backend/compile.h"
#include "moonfuse/tensor.h"
#include "script/script.h"

/* The process's exit status. */
typedef enum { MF_SUCCESS, MF_FAILURE, MF_WRONG_USAGE } mf_status;

typedef MF_LIST(const char *) mf_words;

/* A flag that was not given leaves 0, false or NULL, unless noted. */
typedef struct {
    mf_words operands; /* GRAPH, or DIR and FILE */

    /* Every verb takes these. */
    MF_LIST(mf_definition) definitions;
    mf_settings settings; /* with its defaults filled in */
    int threads;          /* 0 for the runtime's default */
    int64_t seed;
    bool has_seed;

    const char *in, *out, *train, *dev, *vectors, *init, *encoder, *pretrained, *ids, *dev_ids, *labels,
        *negative, *library, *depfile, *weights, *vocab, *types, *report;
    const char *columns; /* a table's own names for its columns, as in "text=Sentence,head=Drug" */
    const char *format;  /* "json", "official" or "csv" */
    const char *program; /* an mf_purpose_name */
    mf_words freeze, dump, rename;
    int64_t epochs, batch, steps, vector_words, save_every, patience;
    double threshold;
    bool has_vector_words, has_patience, has_threshold;
    bool resume, overwrite, json, grad, fused_only, dot, profile, help;
} mf_arguments;

/* Each verb's file defines one, and main.c lists them. Flags are rows of the table in arguments.c. */
typedef struct {
    const char *name;
    const char *operands; /* such as "DIR [FILE]", from which their number follows */
    const char *summary;  /* one line, with no full stop */
    const char *required; /* flags, such as "in out", or NULL */
    const char *optional; /* likewise, apart from those that every verb takes */
    /* Unless it succeeds, main prints the error. */
    mf_status (*run)(const mf_arguments *arguments, mf_error *error);
} mf_verb;

/* Loads the first operand, which is a script's path, a shipped graph's name or a model folder, with -D and
 * --freeze. Options come from, with later ones winning: the model folder, the metadata of --in, `defaults`
 * (which may be NULL), and -D. Close the script even if this fails. */
mf_status mf_open_graph(mf_script *script, const mf_arguments *arguments, const mf_definition *defaults,
                        int default_count, mf_error *error);

/* Loads a stage of a script's pipeline, from beside that script or else from the shipped graphs. Close it
 * even if this fails. */
bool mf_open_stage(mf_script *script, const mf_script *owner, const mf_stage *stage,
                   const mf_arguments *arguments, mf_error *error);

/* That of --program. Without it, training if the graph has a loss. */
mf_purpose mf_chosen_purpose(const mf_arguments *arguments, const mf_graph *graph);

/* Whether the first operand is a model folder. */
bool mf_names_model_folder(const mf_arguments *arguments);

/* Records the script's options in the tensors' metadata, so that a file of them needs no -D when given to
 * --in. */
bool mf_record_options(mf_tensors *tensors, const mf_script *script, mf_error *error);

/* Adds the options that a file's metadata records. Their strings live in the pool. */
bool mf_recall_options(mf_definitions *options, const char *path, mf_pool *pool, mf_error *error);

static inline mf_status mf_status_of(bool succeeded)
{
    return succeeded ? MF_SUCCESS : MF_FAILURE;
}

#endif
