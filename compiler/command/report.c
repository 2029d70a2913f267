#include "command/report.h"

#include "command/folder.h"
#include "front/task/json.h"

static json_t *read_metrics(const char *folder)
{
    json_t *epochs = json_array(), *line = NULL;
    FILE *file = fopen(mf_join_path(folder, MF_METRICS_FILE).text, "re");
    while (file && (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)))
        json_array_append_new(epochs, line);
    if (file)
        fclose(file);
    return epochs;
}

bool mf_write_report(mf_script *script, const mf_report *report, const char *path, mf_error *error)
{
    lua_State *lua = script->lua;
    const int top = lua_gettop(lua);
    json_t *facts = json_pack("{s:o*, s:o*, s:o, s:O*, s:O*}", "graph", json_string(script->graph->name),
                              "data", json_string(report->data), "epochs", read_metrics(report->folder),
                              "scores", report->scores, "review", report->review);
    lua_getglobal(lua, "require");
    lua_pushliteral(lua, "moonfuse.report");
    bool ok = mf_call_lua(script, 1, 1, error);
    if (ok)
        mf_push_json(lua, facts);
    ok = ok && mf_call_lua(script, 1, 1, error) &&
         mf_write_file(path, lua_tostring(lua, -1), lua_rawlen(lua, -1), error);
    json_decref(facts);
    lua_settop(lua, top);
    return ok || mf_fail_in(error, "the report");
}
