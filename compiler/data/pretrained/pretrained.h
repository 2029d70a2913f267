/* A pretrained model, as Lua describes its kind: see mf.Pretrained in graphs/moonfuse/meta/task.lua. */
#ifndef MF_DATA_PRETRAINED_PRETRAINED_H
#define MF_DATA_PRETRAINED_PRETRAINED_H

#include "moonfuse/tensor.h"
#include "script/script.h"

typedef struct {
    mf_script *script;
    int kind; /* a registry reference to the mf.Pretrained */
    const char *name;
} mf_pretrained;

/* Pushes what the kind's `open` makes of the model's small files. */
bool mf_push_pretrained(const mf_pretrained *model, mf_error *error);

typedef struct {
    mf_tensors saved;
    mf_tensors renamed; /* the same elements, by the names that graphs have for them */
} mf_pretrained_weights;

/* Free the weights even if this fails. */
bool mf_read_pretrained(const mf_pretrained *model, mf_pretrained_weights *weights, mf_error *error);
void mf_free_pretrained(mf_pretrained_weights *weights);

/* Gives each of a graph's parameters that the kind `supplies` its pretrained value. */
bool mf_fill_from_pretrained(const mf_pretrained *model, const mf_graph *graph, mf_tensors *weights,
                             mf_error *error);

#endif
