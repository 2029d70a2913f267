/* Runs a graph's `pipeline`: Lua that drives compiled models. graphs/moonfuse/meta/pipeline.lua gives the Lua
 * side. */
#ifndef MF_MODEL_TRAINING_PIPELINE_PIPELINE_H
#define MF_MODEL_TRAINING_PIPELINE_PIPELINE_H

#include "model/training/session.h"

/* run.c. Leaves the session's weights in its folder. The summary is a line for the user. */
bool mf_run_pipeline(mf_session *session, const char **summary, mf_error *error);

/* The rest is shared by this folder's files. */

#define MF_MODEL_TYPE "mf.CompiledModel"

/* A model as Lua has it. */
typedef struct {
    mf_session *session;            /* NULL once the pipeline has returned */
    const char *name;               /* of its stage, or NULL for the graph's own */
    const mf_output_folder *parent; /* of a stage's folder */
    int64_t steps;                  /* that `fit` has made */
    bool is_busy, has_trained;
    MF_LIST(const mf_program *) applied; /* that `apply` compiled, listed in the graph's pool */
} mf_lua_model;

/* models.c */
mf_lua_model *mf_push_model(lua_State *lua, mf_lua_model model);

/* packing.c */
int mf_lua_pack(lua_State *lua);
int mf_lua_pack_rows(lua_State *lua);

/* values.c */

mf_lua_model *mf_check_model(lua_State *lua); /* the first argument */

/* Each pushes an empty value, which Lua owns. */
mf_dataset *mf_push_data(lua_State *lua);
mf_tensor *mf_push_array(lua_State *lua, mf_dtype dtype, mf_shape widths);

mf_dataset *mf_check_data(lua_State *lua, int index);

/* Turns the value at `index` into an array of that type if it is a number or nested lists. */
const mf_tensor *mf_check_array(lua_State *lua, int index, mf_dtype dtype);

/* Copies the elements of a tensor that has as many, converting them if their types differ. */
void mf_copy_elements(mf_tensor *to, const mf_tensor *from);

#endif
