/* From the arguments of `train` or `gen --train` to a script whose sizes fit the corpus. */
#ifndef MF_MODEL_CORPUS_CORPUS_H
#define MF_MODEL_CORPUS_CORPUS_H

#include "data/pretrained/pretrained.h"
#include "data/task/task.h"
#include "model/corpus/inherit.h"

/* The optional flags that mf_open_corpus heeds, besides --train and those that every verb takes. */
#define MF_CORPUS_FLAGS "dev ids dev-ids labels negative vectors vector-words pretrained init encoder freeze"

#define MF_ENCODER_STAGE "encoder" /* whose training --encoder stands in for */

typedef struct {
    mf_script script; /* with the options that the corpus decides */

    mf_script first_load;     /* where the task and the pipeline run */
    const char *start;        /* --init or --encoder, whose words and labels are kept; or NULL */
    mf_inheritance inherited; /* its options */
    mf_pool pool;

    /* With no task, these hold only the examples that the caller reads into them. */
    mf_task task;
    mf_records train, dev;
    mf_preparation preparation;
    mf_pretrained pretrained; /* its name is NULL if no weights come from one */
} mf_corpus;

/* Reads --train, and --dev or else a seeded tenth of --train. Without --train, as in `import`, the task gets
 * no records. The same arguments give the same script. The corpus must not move while it is open. Close it
 * even if this fails. */
mf_status mf_open_corpus(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error);
void mf_close_corpus(mf_corpus *corpus);

/* The tensors must be on the host. */
uint64_t mf_hash_tensor(const mf_tensor *tensor);
uint64_t mf_hash_tensors(uint64_t hash, const mf_tensors *tensors);

/* Of the data, and of what the task made of it. */
uint64_t mf_hash_corpus(const mf_corpus *corpus);

/* The numbers from 0 to count - 1, with those to hold out last. The caller frees them. */
int64_t *mf_hold_out(int64_t count, const mf_arguments *arguments, int64_t *held_count, mf_error *error);

#endif
