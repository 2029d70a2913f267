/* Loads a script twice: once for its task, which reads the corpus, and again with the sizes that it found. */
#include "model/corpus/corpus.h"

#include <inttypes.h>
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

#include "base/terminal.h"
#include "data/task/calls.h"
#include "data/task/ids.h"
#include "data/text/json.h"
#include "data/text/text.h"
#include "model/folder/folder.h"
#include "moonfuse/random.h"

enum { HELD_OUT_SHARE = 10, HOLD_OUT_SALT = -2, DEFAULT_VECTOR_WORDS = 20000 };

static int compare_numbers(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

int64_t *mf_hold_out(int64_t count, const mf_arguments *arguments, int64_t *held_count, mf_error *error)
{
    int64_t *numbers = count > 1 ? malloc((size_t)count * sizeof *numbers) : NULL;
    if (!numbers) {
        mf_fail(error, "%s: %s", arguments->train,
                count > 1 ? "out of memory" : "too few examples to hold some out; add more, or give --dev");
        return NULL;
    }
    for (int64_t at = 0; at < count; at++)
        numbers[at] = at;
    mf_shuffle(numbers, count, mf_random_key((uint64_t)arguments->seed, 0, HOLD_OUT_SALT));
    *held_count = count < HELD_OUT_SHARE ? 1 : count / HELD_OUT_SHARE;
    qsort(numbers, (size_t)(count - *held_count), sizeof *numbers, compare_numbers);
    qsort(numbers + count - *held_count, (size_t)*held_count, sizeof *numbers, compare_numbers);
    return numbers;
}

/* Development examples are trained on only if --ids asks for them. */
static bool read_split(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    mf_task *task = &corpus->task;
    const bool chosen = arguments->ids ? mf_choose_ids(task, arguments->ids, error)
                                       : mf_leave_out_ids(task, arguments->dev_ids, error);
    const int trained = task->ids;
    if (!chosen || !mf_read_labelled(task, arguments->train, &corpus->train, error) ||
        !mf_choose_ids(task, arguments->dev_ids, error))
        return false;
    const int64_t shared = arguments->ids ? mf_count_shared_ids(task, trained) : 0;
    if (shared > 0)
        fprintf(stderr, "%s: %" PRId64 " of its ids are also trained on, which flatters the score\n",
                arguments->dev_ids, shared);
    return mf_read_labelled(task, arguments->train, &corpus->dev, error);
}

static bool read_files(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    mf_task *task = &corpus->task;
    if (arguments->dev_ids && !arguments->dev)
        return read_split(corpus, arguments, error);
    return mf_choose_ids(task, arguments->ids, error) &&
           mf_read_labelled(task, arguments->train, &corpus->train, error) &&
           (!arguments->dev || (mf_choose_ids(task, arguments->dev_ids, error) &&
                                mf_read_labelled(task, arguments->dev, &corpus->dev, error)));
}

static bool hold_out_records(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    const mf_task *task = &corpus->task;
    mf_records all = corpus->train;
    corpus->train = (mf_records){0};
    int64_t held = 0;
    int64_t *numbers = mf_hold_out(all.count, arguments, &held, error);
    if (numbers) {
        mf_pick_records(task, &all, numbers, all.count - held, &corpus->train);
        mf_pick_records(task, &all, numbers + all.count - held, held, &corpus->dev);
    }
    mf_clear_records(task, &all);
    free(numbers);
    return corpus->train.count > 0;
}

static bool read_records(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    if (!read_files(corpus, arguments, error))
        return false;
    if (mf_task_offers(&corpus->task, "split_corpus"))
        return mf_split_corpus(&corpus->task, &corpus->train, &corpus->dev, arguments->seed, error);
    return corpus->dev.count > 0 || hold_out_records(corpus, arguments, error);
}

static void add_earlier_options(const mf_task *task, mf_definitions options)
{
    lua_State *lua = task->script->lua;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, task->settings);
    lua_pushliteral(lua, "options");
    lua_newtable(lua);
    MF_EACH (const mf_definition, option, options) {
        lua_pushstring(lua, option->value);
        lua_setfield(lua, -2, option->key);
    }
    lua_rawset(lua, -3);
    lua_pop(lua, 1);
}

/* A model given to --init passes its vocabulary and labels on, since its weights mean nothing without them.
 */
static bool open_task(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    json_t *state = NULL;
    mf_manifest manifest = {0};
    if (corpus->start && mf_is_folder(corpus->start)) {
        if (!mf_read_manifest(&manifest, corpus->start, &corpus->first_load.pool, error))
            return false;
        if (mf_exists(mf_entry_path(corpus->start, MF_TASK_FILE).text) &&
            !(state = mf_read_task_state(corpus->start, error)))
            return false;
    }
    const bool ok = mf_open_task(&corpus->task, &corpus->first_load, state, arguments->labels,
                                 arguments->negative, error);
    if (ok) {
        add_earlier_options(&corpus->task, manifest.options);
        mf_give_task_text(&corpus->task, "columns", arguments->columns);
    }
    json_decref(state);
    return ok;
}

/* Unless the task gives bounds, the option is a table's size, which may be larger than the corpus needs. */
static bool check_bounds(const mf_corpus *corpus, const mf_definition *given, mf_error *error)
{
    const json_t *result = corpus->preparation.result;
    const json_t *own = json_object_get(json_object_get(result, "options"), given->key);
    const json_t *bounds = json_object_get(json_object_get(result, "bounds"), given->key);
    const double value = strtod(given->value, NULL);
    const bool too_small = value < json_number_value(bounds ? json_array_get(bounds, 0) : own);
    const bool too_large = bounds && value > json_number_value(json_array_get(bounds, 1));
    return !json_is_integer(own) || !(too_small || too_large) ||
           mf_fail(error, "-D %s=%s is too %s: without -D, the data%s sets it to %" PRId64, given->key,
                   given->value, too_small ? "small" : "large",
                   corpus->pretrained.script ? " or the pretrained model" : "",
                   (int64_t)json_integer_value(own));
}

static bool check_encoder(const mf_corpus *corpus, const char *folder, mf_error *error)
{
    bool has_stage = false;
    MF_EACH (const mf_stage, stage, corpus->first_load.pipeline.stages)
        has_stage |= strcmp(stage->name, MF_ENCODER_STAGE) == 0;
    return (has_stage && corpus->start == folder) ||
           mf_fail(error,
                   has_stage
                       ? "--encoder and --init both give the starting weights: choose one"
                       : "--encoder is for a graph with a stage of that name; --init starts from a model");
}

/* The model or the weights whose options are passed on, or NULL. Shards are not Moonfuse's, and have none. */
static const char *source_of_options(const mf_corpus *corpus, const mf_arguments *arguments)
{
    mf_tensors header = {0};
    mf_error unread;
    const bool is_one_file = arguments->weights && mf_read_metadata(&header, arguments->weights, &unread);
    mf_free_tensors(&header);
    return is_one_file ? arguments->weights : corpus->start;
}

/* The task may depend on them too, so the script is loaded again. */
static mf_status inherit_options(mf_corpus *corpus, const char *source, const mf_arguments *arguments,
                                 mf_error *error)
{
    if (arguments->encoder && !check_encoder(corpus, arguments->encoder, error))
        return MF_WRONG_USAGE;
    if (!mf_inherit_options(&corpus->inherited, source, &corpus->first_load, arguments, &corpus->pool, error))
        return MF_FAILURE;
    mf_close_script(&corpus->first_load);
    const mf_status status = mf_open_graph(&corpus->first_load, arguments, corpus->inherited.all.items,
                                           corpus->inherited.all.count, error);
    if (status != MF_SUCCESS)
        mf_fail_in(error, "with the options of %s, which -D can change", source);
    return status;
}

static mf_status load_sized(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    mf_definitions sizes = {0};
    MF_EACH (const mf_definition, option, corpus->inherited.all)
        MF_PUSH(&corpus->pool, sizes, *option);
    MF_EACH (const mf_definition, given, arguments->definitions)
        if (!check_bounds(corpus, given, error))
            return MF_WRONG_USAGE;
    mf_pool *pool = &corpus->pool;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(corpus->preparation.result, "options"), key, value) {
        char *text = json_dumps(value, JSON_ENCODE_ANY);
        MF_PUSH(pool, sizes,
                (mf_definition){
                    key, mf_format(pool, "%s", json_is_string(value) ? json_string_value(value) : text)});
        free(text);
    }
    if (mf_open_graph(&corpus->script, arguments, sizes.items, sizes.count, error) == MF_SUCCESS)
        return MF_SUCCESS;
    if (corpus->script.wrong_usage && corpus->task.script)
        mf_fail(error,
                "%s\nA task sizes its graph through options: declare this one in mf.options, and use it",
                error->message);
    return mf_status_of(
        mf_fail_in(error, "with the options that the %s sets", corpus->task.script ? "task" : "data"));
}

static json_t *shapes_in(const char *path, mf_error *error)
{
    mf_tensors file = {0};
    json_t *shapes = mf_read_tensors(&file, path, error) ? json_object() : NULL;
    for (int at = 0; shapes && at < file.count; at++) {
        json_t *shape = json_array();
        for (int axis = 0; axis < file.items[at]->shape.rank; axis++)
            json_array_append_new(shape, json_integer(file.items[at]->shape.axes[axis]));
        json_object_set_new(shapes, file.items[at]->name, shape);
    }
    mf_free_tensors(&file);
    return shapes;
}

/* A graph with no task may take options from the shapes of its tensors. */
static bool ask_for_sizes(mf_corpus *corpus, const char *path, mf_error *error)
{
    lua_State *lua = corpus->first_load.lua;
    if (mf_push_field(lua, corpus->first_load.model, "sizes") != LUA_TFUNCTION)
        return true;
    json_t *shapes = shapes_in(path, error);
    if (!shapes)
        return false;
    mf_push_json(lua, shapes);
    json_decref(shapes);
    lua_pushstring(lua, path);
    if (!mf_call_lua(&corpus->first_load, 2, 1, error)) {
        mf_take_refusal(lua, error);
        return false;
    }
    corpus->preparation.result = json_pack("{s:o}", "options", mf_to_json(lua, -1, error));
    return corpus->preparation.result != NULL;
}

/* A model given to --init has its encoder already, and needs none unless one is asked for. */
static bool open_pretrained(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    mf_script *script = &corpus->first_load;
    lua_State *lua = script->lua;
    if (mf_push_field(lua, script->model, "pretrained") != LUA_TTABLE)
        return !arguments->pretrained ||
               mf_fail(error,
                       "--pretrained: %s has no pretrained encoder; --vectors takes a model's word vectors",
                       script->path);
    corpus->pretrained = (mf_pretrained){script, luaL_ref(lua, LUA_REGISTRYINDEX), arguments->pretrained};
    const bool has_own = corpus->start && mf_is_folder(corpus->start);
    if (!arguments->pretrained && !has_own &&
        mf_push_field(lua, corpus->pretrained.kind, "default") == LUA_TSTRING)
        corpus->pretrained.name = mf_format(&script->pool, "%s", lua_tostring(lua, -1));
    if (!corpus->pretrained.name)
        return true;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, corpus->task.settings);
    lua_pushliteral(lua, "pretrained");
    if (!mf_push_pretrained(&corpus->pretrained, error))
        return false;
    lua_rawset(lua, -3);
    return true;
}

static bool ask_task(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    if (!open_task(corpus, arguments, error) || !open_pretrained(corpus, arguments, error) ||
        !mf_give_task_file(&corpus->task, "vocab", arguments->vocab, error) ||
        !mf_give_task_file(&corpus->task, "types", arguments->types, error) ||
        (arguments->train && !read_records(corpus, arguments, error)) ||
        !mf_prepare_task(&corpus->task, &corpus->train, &corpus->preparation, error))
        return false;
    mf_report_notes(corpus->first_load.lua);
    const char *summary = json_string_value(json_object_get(corpus->preparation.result, "summary"));
    if (summary) {
        const char *line = mf_format(&corpus->pool, "%s: %s\n",
                                     arguments->train ? arguments->train : arguments->weights, summary);
        mf_print_masked(stderr, line, strlen(line));
    }
    return true;
}

mf_status mf_open_corpus(mf_corpus *corpus, const mf_arguments *arguments, mf_error *error)
{
    const int64_t spare_words = arguments->has_vector_words ? arguments->vector_words : DEFAULT_VECTOR_WORDS;
    *corpus = (mf_corpus){.start = arguments->init ? arguments->init : arguments->encoder,
                          .preparation.vectors = {.path = arguments->vectors, .spare_limit = spare_words}};
    mf_status status = mf_open_graph(&corpus->first_load, arguments, NULL, 0, error);
    const char *source = source_of_options(corpus, arguments);
    if (status == MF_SUCCESS && source)
        status = inherit_options(corpus, source, arguments, error);
    if (status != MF_SUCCESS)
        return status;
    const bool has_task = mf_has_task(&corpus->first_load);
    if (!has_task && (arguments->vectors || arguments->labels || arguments->negative || arguments->vocab ||
                      arguments->types || arguments->pretrained || arguments->ids || arguments->dev_ids ||
                      arguments->columns)) {
        mf_fail(error,
                "--vectors, --pretrained, --vocab, --labels, --negative, --columns and --ids are for a task, "
                "and this graph has none");
        return MF_WRONG_USAGE;
    }
    if (!(has_task ? ask_task(corpus, arguments, error)
                   : !arguments->train || ask_for_sizes(corpus, arguments->train, error)))
        return MF_FAILURE;
    mf_note_inheritance(&corpus->inherited, source, json_object_get(corpus->preparation.result, "options"));
    return load_sized(corpus, arguments, error);
}

uint64_t mf_hash_tensor(const mf_tensor *tensor)
{
    uint64_t hash = 0;
    for (int64_t element = 0; element < tensor->count; element++)
        hash = mf_mix64(hash + ((const uint32_t *)tensor->data)[element]);
    return hash;
}

uint64_t mf_hash_tensors(uint64_t hash, const mf_tensors *tensors)
{
    for (int at = 0; at < tensors->count; at++)
        hash += mf_hash_tensor(
            tensors->items[at]); /* a sum, since the order of columns is the compiler's choice */
    return mf_mix64(hash);
}

static uint64_t hash_records(uint64_t hash, const mf_records *records)
{
    return records->list ? mf_mix64(mf_mix64(hash + records->hash) + (uint64_t)records->count)
                         : mf_hash_tensors(hash, &records->examples.all.columns);
}

uint64_t mf_hash_corpus(const mf_corpus *corpus)
{
    char *state = json_dumps(json_object_get(corpus->preparation.result, "state"), JSON_ENCODE_ANY);
    const uint64_t hash = mf_hash_text(state ? state : "");
    free(state);
    return hash_records(hash_records(hash, &corpus->train), &corpus->dev);
}

void mf_close_corpus(mf_corpus *corpus)
{
    mf_clear_records(&corpus->task, &corpus->train);
    mf_clear_records(&corpus->task, &corpus->dev);
    json_decref(corpus->preparation.result);
    mf_free_vectors(&corpus->preparation.vectors);
    mf_close_script(&corpus->first_load);
    mf_close_script(&corpus->script);
    mf_free_pool(&corpus->pool);
}
