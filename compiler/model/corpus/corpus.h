/* From a graph and a corpus to a script whose sizes fit that corpus. */
#ifndef MF_MODEL_CORPUS_CORPUS_H
#define MF_MODEL_CORPUS_CORPUS_H

#include "data/pretrained/pretrained.h"
#include "data/task/task.h"
#include "model/corpus/inherit.h"
#include "model/folder/ownership.h"

#define MF_ENCODER_STAGE "encoder" /* whose training --encoder stands in for */

/* Each string is NULL, or as docs/commands.md describes the flag of that name. */
typedef struct {
    const char *train, *dev, *ids, *dev_ids, *columns;           /* the examples */
    const char *labels, *negative, *vocab, *types;               /* what the task is told */
    const char *pretrained, *vectors, *init, *encoder, *weights; /* where weights come from, and so sizes */
    int64_t vector_words;
    bool has_vector_words;
} mf_corpus_request;

typedef struct {
    const mf_corpus_request *request; /* borrowed */
    mf_graph_request graph;
    int64_t seed;

    mf_script script; /* with the options that the corpus decides */

    mf_script first_load;     /* where the task and the pipeline run */
    const char *start;        /* --init or --encoder, whose words and labels are kept; or NULL */
    mf_inheritance inherited; /* its options */
    mf_pool pool;

    /* With no task, these hold only the examples that the caller reads into them. */
    mf_task task;
    mf_records train, dev;
    bool is_split; /* `train` is the training split of a file of tensors */
    mf_preparation preparation;
    mf_pretrained pretrained; /* its name is NULL if no weights come from one */
} mf_corpus;

/* Reads `train`, and `dev` or else a seeded tenth of `train`. Without `train`, as in an import, the task gets
 * no records. The same requests give the same script. The corpus must not move while it is open. Close it
 * even if this fails. */
mf_outcome mf_open_corpus(mf_corpus *corpus, const mf_graph_request *graph, const mf_corpus_request *request,
                          int64_t seed, mf_error *error);
void mf_close_corpus(mf_corpus *corpus);

/* The files that the requests name, and a library of programs, which may be NULL. */
mf_inputs mf_corpus_inputs(const mf_graph_request *graph, const mf_corpus_request *request,
                           const char *library);

#endif
