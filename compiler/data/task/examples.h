/* One example's tensors as nested Lua lists.
 *
 * The graph's first count counts examples, so its axis is left out: `words` [batch, length] is a list of ids,
 * and `label` [batch] a number. An example may own any number of rows of another count, and lists them. */
#ifndef MF_DATA_TASK_EXAMPLES_H
#define MF_DATA_TASK_EXAMPLES_H

#include <lua.h>

#include "moonfuse/dataset.h"

/* Adds the table on top of the stack, whose fields include the program's inputs. */
bool mf_pack_example(lua_State *lua, const mf_program *program, mf_dataset *dataset, mf_error *error);

/* Refuses an example that could never be run, before its lists are made. The table on top of the stack gives
 * the sizes of its ragged counts, by name. */
bool mf_check_room(lua_State *lua, const mf_program *program, mf_error *error);

/* Goes through the result of mf_run_examples. Starts as {.outputs = outputs}. */
typedef struct {
    const mf_batch *outputs;
    int64_t next;
    int64_t *taken; /* elements of each output */
    mf_batch inputs;
} mf_output_cursor;

/* Pushes a table of the next example's outputs. One with no count is given whole to every example. */
bool mf_push_outputs(lua_State *lua, mf_output_cursor *cursor, mf_error *error);
void mf_close_cursor(mf_output_cursor *cursor);

/* Fails if one example's outputs, which mf_push_outputs left on the stack, have a NaN. */
bool mf_check_outputs(lua_State *lua, mf_error *error);

#endif
