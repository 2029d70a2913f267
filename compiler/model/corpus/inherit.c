#include "model/corpus/inherit.h"

#include <string.h>

#include "model/folder/folder.h"
#include "moonfuse/notes.h"

static const char recipe_key[] = "recipe";

/* The last one given, or NULL. */
static const char *value_of(const mf_definition *options, int count, const char *key)
{
    while (count > 0 && strcmp(options[count - 1].key, key) != 0)
        count--;
    return count > 0 ? options[count - 1].value : NULL;
}

static bool is_given(const mf_graph_request *request, const char *key)
{
    return value_of(request->definitions.items, request->definitions.count, key);
}

static bool has_value(const mf_script *script, const char *key, const char *value)
{
    const char *own = value_of(script->options.items, script->options.count, key);
    return own && value && strcmp(own, value) == 0;
}

static bool read_options(mf_definitions *options, const char *start, mf_pool *pool, mf_error *error)
{
    if (!mf_is_folder(start))
        return mf_recall_options(options, start, pool, error);
    mf_manifest manifest = {0};
    const bool ok = mf_read_manifest(&manifest, start, pool, error);
    *options = manifest.options;
    return ok;
}

/* Loads the script with a recipe, or with none if it has no such recipe, in place of the one that -D gives.
 */
static bool load_with_recipe(mf_script *script, const char *recipe, const mf_graph_request *request,
                             mf_pool *pool)
{
    mf_graph_request others = *request;
    others.definitions.items = NULL;
    others.definitions.count = 0;
    MF_EACH (const mf_definition, given, request->definitions)
        if (strcmp(given->key, recipe_key) != 0)
            MF_PUSH(pool, others.definitions, *given);
    mf_error ignored;
    if (mf_open_graph(script, &others, (mf_definitions){&(mf_definition){recipe_key, recipe}, recipe ? 1 : 0},
                      &ignored) == MF_DONE)
        return true;
    mf_close_script(script);
    return recipe && load_with_recipe(script, NULL, request, pool);
}

bool mf_inherit_options(mf_inheritance *inherited, const char *start, const mf_script *script,
                        const mf_graph_request *request, mf_pool *pool, mf_error *error)
{
    mf_definitions earlier = {0};
    if (!read_options(&earlier, start, pool, error))
        return false;
    const char *recipe = value_of(earlier.items, earlier.count, recipe_key);
    mf_script before = {0}; /* with the earlier model's recipe */
    const bool has_recipes =
        mf_has_option(script, recipe_key) && load_with_recipe(&before, recipe, request, pool);
    const bool changes_recipe = has_recipes && is_given(request, recipe_key);
    MF_EACH (const mf_definition, option, earlier) {
        const char *key = option->key, *own = value_of(script->options.items, script->options.count, key);
        const bool is_unknown = !own || (strcmp(key, recipe_key) == 0 && !has_value(&before, key, recipe));
        if (is_unknown || is_given(request, key) || (changes_recipe && !has_value(&before, key, own)))
            continue;
        MF_PUSH(pool, inherited->all, *option);
        if (strcmp(own, option->value) != 0)
            MF_PUSH(pool, inherited->unusual, *option);
    }
    mf_close_script(&before);
    return true;
}

void mf_report_inheritance(const mf_inheritance *inherited, const char *start, const json_t *sized)
{
    mf_pool pool = {0};
    const char *list = "";
    MF_EACH (const mf_definition, option, inherited->unusual)
        if (!json_object_get(sized, option->key))
            list = mf_format(&pool, "%s -D %s=%s", list, option->key, option->value);
    if (*list)
        mf_send_note("%s passes on%s", start, list);
    mf_free_pool(&pool);
}
