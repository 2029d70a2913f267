/* Reaching a task's functions and records on Lua's stack, for the C code that drives tasks. */
#ifndef MF_DATA_TASK_CALLS_H
#define MF_DATA_TASK_CALLS_H

#include <lua.h>

#include "data/task/task.h"

/* Pushes a field of a table in the registry, without running any of the script's code. Gives its type. */
int mf_push_field(lua_State *lua, int reference, const char *name);

void mf_push_records(lua_State *lua, const mf_records *records);
void mf_push_record(lua_State *lua, const mf_records *records, int64_t number);
void mf_add_record(lua_State *lua, mf_records *records); /* pops one onto the end */

/* Pushes {name = path, text = its lines, each ended by a line feed}. */
bool mf_push_text_file(lua_State *lua, const char *path, mf_error *error);

/* Whether the task has one of the fields that it may leave out. */
bool mf_task_offers(const mf_task *task, const char *name);

/* These call a function of a table in the registry, on the arguments at the top of the stack. */
bool mf_call_field(mf_script *script, int table, const char *name, int arg_count, int result_count,
                   mf_error *error);
bool mf_call_task(const mf_task *task, const char *method, int arg_count, int result_count, mf_error *error);

/* Calls the function that lies under its arguments, with the limits of one that works on a record. */
bool mf_call_on_record(mf_script *script, int arg_count, int result_count, mf_error *error);

/* Whether the value on top of the stack, which the method returned, has this type. */
bool mf_check_result(lua_State *lua, int type, const char *method, mf_error *error);

#endif
