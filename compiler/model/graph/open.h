/* From a graph's name and options to a loaded script. */
#ifndef MF_MODEL_GRAPH_OPEN_H
#define MF_MODEL_GRAPH_OPEN_H

#include "model/outcome.h"
#include "moonfuse/tensor.h"
#include "script/script.h"

typedef MF_LIST(const char *) mf_words;

typedef struct {
    const char *name; /* a script's path, a shipped graph's name or a model folder */
    mf_definitions definitions;
    mf_words freeze;     /* shell patterns of the parameters that do not train */
    const char *tensors; /* a safetensors file whose metadata may give options, or NULL */
    int edition;         /* of the language. 0 stands for a model folder's own, or else the latest */
    const char *home;    /* whose graphs/ has the Lua library; NULL for mf_home() */
} mf_graph_request;

/* Options come from these, with later ones winning: the model folder, the metadata of `tensors`, `defaults`,
 * and the request's definitions. Close the script even if this fails. */
mf_outcome mf_open_graph(mf_script *script, const mf_graph_request *request, mf_definitions defaults,
                         mf_error *error);

/* Loads a stage of a script's pipeline, from beside that script or else from the shipped graphs. Close it
 * even if this fails. */
bool mf_open_stage(mf_script *script, const mf_script *owner, const mf_stage *stage, mf_words freeze,
                   mf_error *error);

bool mf_names_model_folder(const mf_graph_request *request);

/* Records the script's options in the tensors' metadata, so that a file of them needs no definitions. */
bool mf_record_options(mf_tensors *tensors, const mf_script *script, mf_error *error);

/* Adds the options that a file's metadata records. Their strings live in the pool. */
bool mf_recall_options(mf_definitions *options, const char *path, mf_pool *pool, mf_error *error);

#endif
