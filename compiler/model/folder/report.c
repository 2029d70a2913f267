/* A model's script may have changed anything in its own Lua state. So the page is drawn in a new one, which
 * gets only JSON from it. */
#include "model/folder/report.h"

#include "data/text/json.h"
#include "model/folder/output.h"
#include "model/folder/ownership.h"

static json_t *read_metrics(const char *folder)
{
    mf_path path;
    json_t *epochs = json_array(), *line = NULL;
    mf_error unread;
    FILE *file = mf_find_entry(&path, folder, MF_METRICS_FILE, &unread) ? fopen(path.text, "re") : NULL;
    while (file && (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)))
        json_array_append_new(epochs, line);
    if (file)
        fclose(file);
    return epochs;
}

static bool draw_page(mf_script *drawer, json_t *facts, mf_error *error)
{
    mf_push_json(drawer->lua, facts);
    return mf_call_lua(drawer, 1, 1, error);
}

/* It releases the facts. */
static bool write_page(const mf_script *script, const char *module, json_t *facts, const char *path,
                       mf_error *error)
{
    mf_script drawer;
    const bool is_drawn = mf_load_apart(&drawer, script, module, error) && draw_page(&drawer, facts, error);
    const bool ok = is_drawn
                        ? mf_write_file(path, lua_tostring(drawer.lua, -1), lua_rawlen(drawer.lua, -1), error)
                        : mf_fail_in(error, "the report");
    mf_close_script(&drawer);
    json_decref(facts);
    return ok;
}

static json_t *name_metrics(const mf_graph *graph)
{
    json_t *names = json_array();
    MF_EACH (const mf_metric, metric, graph->metrics)
        json_array_append_new(names, json_string(metric->name));
    return names;
}

bool mf_write_report(const mf_script *script, const mf_report *report, const char *path, mf_error *error)
{
    mf_error unread;
    json_t *manifest = mf_read_json(report->folder, MF_MANIFEST_FILE, &unread);
    json_t *facts =
        json_pack("{s:o*, s:o, s:O*, s:o*, s:o, s:O*, s:O*, s:o}", "graph", json_string(script->graph->name),
                  "options", mf_describe_options(script), "run", json_object_get(manifest, "run"), "data",
                  json_string(report->data), "epochs", read_metrics(report->folder), "scores", report->scores,
                  "review", report->review, "metrics", name_metrics(script->graph));
    json_decref(manifest);
    return write_page(script, "moonfuse.pages.scores", facts, path, error);
}

bool mf_write_answer_page(const mf_script *script, const mf_answer_page *page, const char *path,
                          mf_error *error)
{
    json_t *facts =
        json_pack("{s:o*, s:O, s:I, s:I}", "data", json_string(page->data), "texts", page->shown, "answered",
                  (json_int_t)page->answered_count, "unread", (json_int_t)page->bad_count);
    return write_page(script, "moonfuse.pages.answers", facts, path, error);
}

bool mf_is_report(const char *path)
{
    return mf_file_starts_with(path, "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                                     "<meta name=\"viewport\" content=\"width=device-width\">"
                                     "<meta http-equiv=\"Content-Security-Policy\"\n");
}
