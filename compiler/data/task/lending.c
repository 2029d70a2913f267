#include "data/task/lending.h"

#include <lauxlib.h>

#include "data/text/text.h"
#include "script/budget.h"
#include "script/errors.h"

void **mf_push_box(lua_State *lua, void *context)
{
    void **box = (void **)lua_newuserdatauv(lua, sizeof *box, 0);
    *box = context;
    return box;
}

void mf_push_lent(lua_State *lua, int box, lua_CFunction function)
{
    lua_pushvalue(lua, box);
    lua_pushcclosure(lua, function, 1);
}

static void **box_of(lua_State *lua)
{
    return (void **)lua_touserdata(lua, lua_upvalueindex(1));
}

void *mf_lent_context(lua_State *lua)
{
    if (!*box_of(lua))
        mf_raise(lua, "this function works only during the call that it was given to");
    return *box_of(lua);
}

void *mf_begin_errand(lua_State *lua)
{
    enum { STEPS_PER_ERRAND = 100 };
    mf_spend(lua, STEPS_PER_ERRAND);
    void *context = mf_lent_context(lua);
    *box_of(lua) = NULL;
    mf_pause_call(lua, true);
    return context;
}

void mf_end_errand(lua_State *lua, void *context, bool succeeded, const mf_error *error)
{
    mf_pause_call(lua, false);
    *box_of(lua) = context;
    if (!succeeded)
        mf_lua_refuse(lua, error->message);
}
