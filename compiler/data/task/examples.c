/* Packs nested lists into an example, and unpacks an example's outputs. Counts are read from the lists. */
#include "data/task/examples.h"

#include <inttypes.h>
#include <lauxlib.h>
#include <math.h>
#include <stdlib.h>

#include "moonfuse/memory.h"
#include "moonfuse/runner.h"
#include "script/budget.h"

enum { UNKNOWN = -1 };

/* What packing costs the script, as round estimates of the Lua instructions that would take as long. */
enum { STEPS_PER_ITEM = 4, STEPS_PER_EXAMPLE = 500 };

/* A walk through the lists of one tensor. */
typedef struct {
    lua_State *lua;
    const mf_counts *counts;
    const mf_shape *shape;
    int64_t row; /* of the first axis, which decides the size of ragged ones */
    int64_t element;
} walk;

/* What the lists have shown of the counts so far. */
typedef struct {
    int64_t rows[MF_MAX_COUNTS];
    int32_t *lengths[MF_MAX_COUNTS];
} measures;

static int first_listed_axis(const mf_shape *shape)
{
    return shape->rank > 0 && shape->axes[0] == MF_COUNT(0) ? 1 : 0;
}

/* Records the size of an axis, unless it is known. Gives the size that it must have. */
static int64_t settle_size(const walk *at, measures *sizes, mf_axis axis, int64_t size)
{
    if (!mf_is_count(axis))
        return axis;
    const int index = mf_count_index(axis);
    if (!mf_is_ragged(at->counts, axis))
        return sizes->rows[index] = sizes->rows[index] == UNKNOWN ? size : sizes->rows[index];
    if (!sizes->lengths[index]) {
        const int64_t rows = sizes->rows[mf_count_index(at->counts->items[index].parent)];
        sizes->lengths[index] = calloc((size_t)rows, sizeof(int32_t));
        if (!sizes->lengths[index])
            return UNKNOWN;
        for (int64_t row = 0; row < rows; row++)
            sizes->lengths[index][row] = UNKNOWN;
    }
    int32_t *length = &sizes->lengths[index][at->row];
    return *length = *length == UNKNOWN ? (int32_t)size : *length;
}

static bool store_number(walk *at, mf_tensor *column, mf_error *error)
{
    int is_whole = 0;
    const lua_Integer whole = lua_tointegerx(at->lua, -1, &is_whole);
    if (lua_type(at->lua, -1) != LUA_TNUMBER)
        return mf_fail(error, "expected a number, not %s", luaL_typename(at->lua, -1));
    if (column->dtype == MF_FLOAT)
        ((float *)column->data)[at->element++] = (float)lua_tonumber(at->lua, -1);
    else if (is_whole && whole >= INT32_MIN && whole <= INT32_MAX)
        ((int32_t *)column->data)[at->element++] = (int32_t)whole;
    else
        return mf_fail(error, "%g is not an integer of 32 bits", lua_tonumber(at->lua, -1));
    return true;
}

/* Measures the value on top of the stack, and stores its numbers too unless `column` is NULL. */
static bool visit(walk *at, int level, measures *sizes, mf_tensor *column, mf_error *error)
{
    if (level == at->shape->rank)
        return !column || store_number(at, column, error);
    const mf_axis axis = at->shape->axes[level];
    if (!lua_istable(at->lua, -1))
        return mf_fail(error, "expected a list along %s, not %s", mf_axis_text(at->counts, axis).text,
                       luaL_typename(at->lua, -1));
    const int64_t size = (int64_t)lua_rawlen(at->lua, -1);
    if (size > INT32_MAX)
        return mf_fail(error, "a list along %s has gaps", mf_axis_text(at->counts, axis).text);
    if (!column && !mf_afford(at->lua, STEPS_PER_ITEM * size, error))
        return false;
    const int64_t expected = settle_size(at, sizes, axis, size);
    if (size != expected)
        return mf_fail(error, "a list along %s has %" PRId64 " items, not %" PRId64,
                       mf_axis_text(at->counts, axis).text, size, expected);
    bool ok = true;
    for (int64_t item = 0; ok && item < size && (column || level + 1 < at->shape->rank); item++) {
        at->row = level == 0 ? item : at->row;
        lua_rawgeti(at->lua, -1, item + 1);
        ok = visit(at, level + 1, sizes, column, error);
        lua_pop(at->lua, 1);
    }
    return ok;
}

/* Only measures if `example` is NULL. */
static bool visit_inputs(lua_State *lua, const mf_program *program, measures *sizes, mf_batch *example,
                         mf_error *error)
{
    for (const mf_buffer *input = program->buffers; input < program->buffers + program->buffer_count;
         input++) {
        if (input->role != MF_INPUT)
            continue;
        mf_tensor *column = example ? mf_add_column(example, input, error) : NULL;
        walk at = {lua, program->counts, &input->shape, .row = 0};
        lua_pushstring(lua, input->name);
        const bool ok = (lua_rawget(lua, -2) != LUA_TNIL || mf_fail(error, "the task does not supply it")) &&
                        (column || !example) &&
                        visit(&at, first_listed_axis(&input->shape), sizes, column, error);
        lua_pop(lua, 1);
        if (!ok)
            return mf_fail_in(error, "input \"%s\", which is %s", input->name,
                              mf_type_text(program->counts, input->dtype, &input->shape).text);
    }
    return true;
}

/* An example may state the size of a ragged count that none of the program's inputs has. */
static int64_t stated_size(lua_State *lua, const char *name)
{
    lua_pushstring(lua, name);
    lua_rawget(lua, -2);
    const int64_t size = (int64_t)fmin(fmax(lua_tonumber(lua, -1), 0), INT32_MAX);
    lua_pop(lua, 1);
    return size;
}

/* Any other count that no list has shown is empty. */
static bool set_sizes(lua_State *lua, mf_batch *example, measures *sizes, mf_error *error)
{
    const mf_counts *counts = example->counts;
    for (int index = 0; index < counts->count; index++)
        example->sizes.rows[index] = sizes->rows[index] =
            sizes->rows[index] == UNKNOWN ? 0 : sizes->rows[index];
    for (int index = 0; index < counts->count; index++) {
        if (!counts->items[index].parent)
            continue;
        walk at = {.counts = counts};
        for (; at.row < sizes->rows[mf_count_index(counts->items[index].parent)]; at.row++)
            if (settle_size(&at, sizes, MF_COUNT(index), stated_size(lua, counts->items[index].name)) ==
                UNKNOWN)
                return mf_fail(error, "out of memory");
        if (!mf_add_lengths(example, MF_COUNT(index), sizes->lengths[index], error))
            return false;
    }
    return true;
}

bool mf_pack_example(lua_State *lua, const mf_program *program, mf_dataset *dataset, mf_error *error)
{
    if (program->counts->count == 0 || !lua_istable(lua, -1) || !lua_checkstack(lua, MF_MAX_RANK + 2))
        return mf_fail(error, "an example must be a table of inputs, and the graph must have a count");
    if (!mf_afford(lua, STEPS_PER_EXAMPLE + program->buffer_count, error))
        return false;
    measures sizes = {.rows = {1}};
    for (int index = 1; index < MF_MAX_COUNTS; index++)
        sizes.rows[index] = UNKNOWN;
    mf_batch example = {.counts = program->counts};
    const bool ok =
        visit_inputs(lua, program, &sizes, NULL, error) && set_sizes(lua, &example, &sizes, error) &&
        visit_inputs(lua, program, &sizes, &example, error) && mf_add_example(dataset, &example, error);
    mf_free_batch(&example);
    for (int index = 0; index < MF_MAX_COUNTS; index++)
        free(sizes.lengths[index]);
    return ok;
}

static double listed_bytes(const mf_program *program, const mf_sizes *sizes)
{
    enum { BYTES_A_NUMBER = 40 }; /* 16 in a Lua list, which may be half empty, and two packed copies */
    double numbers = 0;
    for (const mf_buffer *buffer = program->buffers; buffer < program->buffers + program->buffer_count;
         buffer++)
        if (buffer->role == MF_INPUT || buffer->role == MF_OUTPUT)
            numbers += (double)mf_element_count(program->counts, sizes, &buffer->shape);
    return numbers * BYTES_A_NUMBER;
}

static bool fits_in_memory(double lists_bytes, double all_bytes, mf_error *error)
{
    const double megabyte = 0x1p20;
    const double worth_measuring =
        64 * megabyte; /* measuring reads several files, so small examples skip it */
    if (all_bytes < worth_measuring)
        return true;
    /* An earlier step's arena will be freed for this one, so only the lists must fit in what is free now. */
    const mf_memory memory = mf_measure_memory();
    return (all_bytes <= memory.total_bytes && lists_bytes <= memory.free_bytes) ||
           mf_fail(error, "needs %.0f MB of memory, and %.0f MB are free", ceil(all_bytes / megabyte),
                   floor(memory.free_bytes / megabyte));
}

bool mf_check_room(lua_State *lua, const mf_program *program, mf_error *error)
{
    int32_t lengths[MF_MAX_COUNTS];
    mf_sizes sizes = {.rows = {1}};
    for (int index = 0; index < program->counts->count; index++) {
        const mf_count *count = &program->counts->items[index];
        lengths[index] = (int32_t)stated_size(lua, count->name);
        sizes.lengths[index] = count->parent ? &lengths[index] : NULL;
    }
    const double lists = listed_bytes(program, &sizes);
    return fits_in_memory(lists, lists + mf_least_arena_bytes(program, &sizes), error);
}

/* It is checked beforehand, since making the lists has no way to fail. */
static bool check_room_for_output(const mf_counts *counts, const mf_sizes *sizes, const mf_tensor *output,
                                  mf_error *error)
{
    enum { BYTES_AN_ITEM = 16, BYTES_A_LIST = 64 };
    double bytes = 0;
    for (mf_shape lists = output->shape; lists.rank > 0; lists.rank--)
        bytes += (double)mf_element_count(counts, sizes, &lists) *
                 (BYTES_AN_ITEM + (lists.rank < output->shape.rank ? BYTES_A_LIST : 0));
    return fits_in_memory(bytes, bytes, error) || mf_fail_in(error, "the output \"%s\"", output->name);
}

static void push_lists(walk *at, int level, const mf_sizes *sizes, const mf_tensor *column)
{
    if (level == at->shape->rank && column->dtype == MF_FLOAT) {
        lua_pushnumber(at->lua, mf_element(column, at->element++));
    } else if (level == at->shape->rank) {
        lua_pushinteger(at->lua, (lua_Integer)mf_element(column, at->element++));
    } else {
        const int64_t size = mf_axis_size(at->counts, sizes, at->shape->axes[level], at->row);
        lua_createtable(at->lua, (int)size, 0);
        for (int64_t item = 0; item < size; item++) {
            at->row = level == 0 ? item : at->row;
            push_lists(at, level + 1, sizes, column);
            lua_rawseti(at->lua, -2, item + 1);
        }
    }
}

static bool is_lengths(const mf_counts *counts, const mf_sizes *sizes, const mf_tensor *column)
{
    for (int index = 0; index < counts->count; index++)
        if (sizes->lengths[index] && sizes->lengths[index] == column->data)
            return true;
    return false;
}

bool mf_push_outputs(lua_State *lua, mf_output_cursor *cursor, mf_error *error)
{
    const mf_batch *outputs = cursor->outputs;
    if (!cursor->taken)
        cursor->taken = calloc((size_t)outputs->columns.count + 1, sizeof *cursor->taken);
    if (!cursor->taken || !lua_checkstack(lua, MF_MAX_RANK + 2))
        return mf_fail(error, "out of memory");
    if (!mf_gather_examples(&cursor->inputs, mf_select_examples(outputs->source, cursor->next++, 1), error))
        return false;
    lua_newtable(lua);
    for (int index = 0; index < outputs->columns.count; index++) {
        const mf_tensor *column = outputs->columns.items[index];
        if (is_lengths(outputs->counts, &outputs->sizes, column))
            continue;
        if (!check_room_for_output(outputs->counts, &cursor->inputs.sizes, column, error))
            return false;
        walk at = {lua, outputs->counts, &column->shape, .element = cursor->taken[index]};
        push_lists(&at, first_listed_axis(&column->shape), &cursor->inputs.sizes, column);
        lua_setfield(lua, -2, column->name);
        if (column->shape.rank > 0 && mf_is_count(column->shape.axes[0]))
            cursor->taken[index] = at.element;
    }
    return true;
}

/* In the number or nested lists on top of the stack. */
static bool has_nan(lua_State *lua)
{
    bool found = lua_type(lua, -1) == LUA_TNUMBER && isnan(lua_tonumber(lua, -1));
    for (lua_Integer at = lua_istable(lua, -1) ? (lua_Integer)lua_rawlen(lua, -1) : 0; at > 0 && !found;
         at--) {
        lua_rawgeti(lua, -1, at);
        found = has_nan(lua);
        lua_pop(lua, 1);
    }
    return found;
}

bool mf_check_outputs(lua_State *lua, mf_error *error)
{
    if (!lua_checkstack(lua, MF_MAX_RANK + 2))
        return mf_fail(error, "out of memory");
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        if (has_nan(lua))
            return mf_fail(error, "the model's output \"%s\" has a NaN, so there is no answer",
                           lua_tostring(lua, -2));
    return true;
}

void mf_close_cursor(mf_output_cursor *cursor)
{
    free(cursor->taken);
    mf_free_batch(&cursor->inputs);
}
