/* Runs a user's Lua script in a sandbox, and keeps the graph that it builds. */
#ifndef MF_SCRIPT_SCRIPT_H
#define MF_SCRIPT_SCRIPT_H

#include <lauxlib.h>

#include "ir/graph/graph.h"
#include "script/budget.h"

/* The language's edition, which rises when a script that ran before would be refused or change its meaning.
 * A model folder records its script's, so that the model answers as it was trained. */
enum { MF_EDITION = 2 };

typedef struct {
    const char *key, *value;
} mf_definition;

typedef struct {
    const char *path;    /* of the script. `require` also looks beside it */
    const char *library; /* the folder that holds moonfuse/init.lua */
    /* Option values. Later ones win, and all win over a recipe's. An unknown key is an error. */
    const mf_definition *definitions;
    int definition_count;
    const char *const *frozen; /* shell patterns of parameters that do not train; each must match one */
    int frozen_count;
    bool frozen_may_miss;    /* a pattern that matches none is no error */
    int edition;             /* 0 for MF_EDITION */
    bool is_stored;          /* in a model folder, which may be a stranger's */
    const luaL_Reg *modules; /* more modules in C for `require`, ending with a NULL name; or NULL */
} mf_script_request;

/* A file that was loaded from outside the library. */
typedef struct {
    const char *path; /* relative to the script's folder */
    const char *text;
    size_t size_bytes;
} mf_source_file;

typedef MF_LIST(mf_definition) mf_definitions;

/* Another graph that a pipeline drives. */
typedef struct {
    const char *name, *graph;
    mf_definitions options;
} mf_stage;

typedef struct {
    bool is_given;
    int function; /* a registry reference */
    MF_LIST(mf_stage) stages;
    MF_LIST(const char *) files; /* that it writes in the model folder */
} mf_pipeline;

typedef struct {
    mf_pool pool;
    const char *path;                /* as it was requested */
    mf_graph *graph;                 /* named after the file, without ".lua" */
    mf_definitions options;          /* every declared option's final value, spelt as -D would take it */
    MF_LIST(mf_source_file) sources; /* the script, then the user's own modules */
    int64_t epochs, batch, patience; /* the script's defaults for training, or 0 */
    bool takes_whole_file;           /* its batch is "all" */
    mf_pipeline pipeline;
    int edition;
    bool is_stored;
    bool wrong_usage; /* loading failed because of a definition or pattern, not the script */
    lua_State *lua;
    int model; /* a registry reference to the table given to mf.model, whose `task` the task bridge reads */
    struct mf_sandbox *sandbox; /* private */
} mf_script;

/* The script must not move while it is open. Close it even if loading fails. */
bool mf_load_script(mf_script *script, const mf_script_request *request, mf_error *error);
void mf_close_script(mf_script *script);

/* Loads a module of the script's library in a new state, where none of the script's code has run, and leaves
 * it on that state's stack. Close `apart` even if this fails. */
bool mf_load_apart(mf_script *apart, const mf_script *script, const char *module, mf_error *error);

/* Adds another script's files to those that a model folder keeps. */
void mf_adopt_sources(mf_script *script, const mf_script *other);

bool mf_has_option(const mf_script *script, const char *key);

/* lua_pcall, with the error put into words that name the user's line. Its work and memory have limits, in
 * proportion to the input that the script has read. */
bool mf_call_lua(mf_script *script, int arg_count, int result_count, mf_error *error);

/* The same for a pipeline, which trains, and so takes as long as it likes. */
bool mf_call_unbounded(mf_script *script, int arg_count, int result_count, mf_error *error);

/* The same with a limit of the given kind. */
bool mf_call_within(mf_script *script, mf_call_kind kind, int arg_count, int result_count, mf_error *error);

#endif
