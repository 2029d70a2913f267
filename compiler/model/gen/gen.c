#include "model/gen/gen.h"

#include "backend/common/names.h"
#include "backend/toolchain/toolchain.h"
#include "base/writer.h"
#include "model/gen/makefile.h"
#include "moonfuse/files.h"
#include "moonfuse/notes.h"

static void add_cuda(mf_generation *generation, const mf_plan *plan)
{
    const char *symbol = mf_program_symbol(plan);
    mf_text kernels, host;
    mf_emit_cuda(plan, mf_start_text(&kernels));
    mf_add_file(generation, symbol, ".cu", mf_finish_text(generation->pool, &kernels));
    FILE *out = mf_start_text(&host);
    mf_emit_cuda_host(plan, out);
    fprintf(out,
            "\n"
            "/* What nvcc made of %1$s.cu. */\n"
            "__asm__(\".pushsection .rodata\\n\"\n"
            "        \".balign 16\\n\"\n"
            "        \"%1$s_image: .incbin \\\"%1$s.fatbin\\\"\\n\"\n"
            "        \".popsection\");\n",
            symbol);
    mf_add_file(generation, symbol, ".c", mf_finish_text(generation->pool, &host));
}

/* Returns its symbol. */
static const char *add_program(mf_generation *generation, mf_purpose purpose, bool fuse, mf_error *error)
{
    mf_settings settings = *generation->settings;
    settings.fuse = fuse;
    settings.for_any_machine = true;
    mf_plan *plan = mf_plan_program(generation->script->graph, purpose, &settings, error);
    if (!plan)
        return NULL;
    if (generation->for_cuda)
        add_cuda(generation, plan);
    else
        mf_add_c_program(generation, plan, &settings);
    const char *symbol = mf_format(generation->pool, "%s", mf_program_symbol(plan));
    mf_free_plan(plan);
    return symbol;
}

/* The library has each program that the graph can give. The benchmark adds the other form of training. */
static bool add_programs(mf_generation *generation, mf_error *error)
{
    const mf_graph *graph = generation->script->graph;
    const bool fuse = generation->settings->fuse;
    const bool wanted[] = {[MF_INFER] = true, [MF_EVALUATE] = graph->loss, [MF_TRAIN] = graph->updates.count};
    for (int purpose = 0; purpose < MF_LENGTH(wanted); purpose++)
        if (wanted[purpose] &&
            !(generation->library[purpose] = add_program(generation, purpose, fuse, error)))
            return false;
    if (!wanted[MF_TRAIN])
        return true;
    const char *other = add_program(generation, MF_TRAIN, !fuse, error);
    generation->fused = fuse ? generation->library[MF_TRAIN] : other;
    generation->unfused = fuse ? other : generation->library[MF_TRAIN];
    return other != NULL;
}

static void add_header(mf_generation *generation)
{
    static const char *const meanings[MF_LENGTH(generation->library)] = {
        [MF_INFER] = "The graph's outputs.",
        [MF_EVALUATE] = "The outputs and the loss, without dropout.",
        [MF_TRAIN] = "One training step: the loss, the gradients and the update.",
    };
    const char *name = generation->name;
    mf_text header;
    FILE *out = mf_start_text(&header);
    fprintf(out, "/* The programs in lib%s. moonfuse/runner.h runs them, and moonfuse/train.h trains. */\n",
            name);
    const char *guard = mf_upper_case(generation->pool, name);
    fprintf(out, "#ifndef MOONFUSE_GENERATED_%s_H\n#define MOONFUSE_GENERATED_%s_H\n\n", guard, guard);
    fputs("#include \"moonfuse/program.h\"\n\n", out);
    for (int purpose = 0; purpose < MF_LENGTH(meanings); purpose++)
        if (generation->library[purpose])
            fprintf(out, "/* %s */\nextern const mf_program %s;\n\n", meanings[purpose],
                    generation->library[purpose]);
    fputs("#endif\n", out);
    mf_add_file(generation, name, ".h", mf_finish_text(generation->pool, &header));
}

static void add_benchmark(mf_generation *generation, const mf_training_request *request)
{
    const char *text = mf_format(generation->pool,
                                 "/* Times a training step, fused and unfused, on a random batch. Its "
                                 "argument is the batch's size. */\n"
                                 "#include <stdlib.h>\n"
                                 "\n"
                                 "#include \"moonfuse/bench.h\"\n"
                                 "\n"
                                 "extern const mf_program %1$s, %2$s;\n"
                                 "\n"
                                 "int main(int argc, char **argv)\n"
                                 "{\n"
                                 "    char *rest = \"\";\n"
                                 "    const int64_t rows = argc > 1 ? strtoll(argv[1], &rest, 10) : %3$lld;\n"
                                 "    if (argc > 2 || *rest || rows < 0) {\n"
                                 "        fprintf(stderr, \"usage: %%s [BATCH]\\n\", argv[0]);\n"
                                 "        return 2;\n"
                                 "    }\n"
                                 "    mf_error error;\n"
                                 "    if (mf_compare_programs(&%1$s, &%2$s, rows, %4$d, stdout, &error))\n"
                                 "        return 0;\n"
                                 "    fprintf(stderr, \"%%s\\n\", error.message);\n"
                                 "    return 1;\n"
                                 "}\n",
                                 generation->fused, generation->unfused, (long long)request->batch,
                                 request->execution.threads);
    mf_add_file(generation, "bench", ".c", text);
}

static void add_origin(mf_generation *generation)
{
    mf_add_file(
        generation, generation->name, "_origin.c",
        mf_format(
            generation->pool,
            "/* What this code was generated from. `moonfuse train --library` refuses anything else. */\n"
            "const char %s_origin[] = %s;\n",
            generation->name, mf_quoted(generation->pool, generation->origin)));
}

static bool add_build_files(mf_generation *generation, const mf_training_request *request, mf_error *error)
{
    mf_pool *pool = generation->pool;
    mf_add_file(generation, "compile", ".flags",
                mf_format(pool, "%s\n%s\n", MF_KERNEL_FLAGS, generation->isa_flags));
    mf_text makefile;
    const bool ok = mf_print_makefile(generation, request, mf_start_text(&makefile), error);
    mf_add_file(generation, "Makefile", "", mf_finish_text(pool, &makefile));
    return ok;
}

static bool write_dependencies(const mf_generation *generation, const char *depfile, mf_error *error)
{
    mf_atomic_file file;
    if (!mf_begin_file(&file, depfile, error))
        return false;
    mf_print_dependencies(generation, depfile, file.stream);
    return mf_commit_file(&file, error);
}

static mf_generation start(mf_script *script, const mf_training_request *request, const char *folder)
{
    const mf_code_request code = {script, request->graph.freeze, &request->execution.settings};
    mf_generation generation = mf_start_generation(script, code.settings, folder);
    generation.origin = mf_describe_origin(&code);
    generation.inputs = mf_corpus_inputs(&request->graph, &request->corpus, NULL);
    generation.overwrite = request->overwrite;
    return generation;
}

static bool write_folder(mf_generation *generation, const mf_training_request *request, mf_error *error)
{
    if (!add_programs(generation, error))
        return false;
    add_header(generation);
    if (generation->fused) {
        add_benchmark(generation, request);
        add_origin(generation);
    }
    if (!mf_make_folders(generation->folder, error) || !add_build_files(generation, request, error) ||
        !mf_write_generation(generation, error))
        return false;
    mf_send_note("wrote %s for %s", generation->folder,
                 generation->for_cuda ? "cuda" : mf_isa_name(generation->settings->isa));
    return true;
}

typedef struct {
    const mf_training_request *request;
    const char *depfile;
    mf_corpus corpus; /* without data, only its script is open */
    mf_script stage;  /* the one that is being written */
} gen_job;

static bool generate_stage(gen_job *job, const mf_generation *owner, const mf_stage *stage, mf_error *error)
{
    const mf_training_request *request = job->request;
    const char *folder = mf_format(owner->pool, "%s/%s", owner->folder, stage->name);
    mf_close_script(&job->stage);
    if (!mf_open_stage(&job->stage, owner->script, stage, request->graph.freeze, error) ||
        !mf_check_below(owner->folder, stage->name, error) || !mf_check_not_model(folder, error))
        return false;
    mf_generation generation = start(&job->stage, request, folder);
    generation.is_stage = true;
    if (request->corpus.train)
        mf_adopt_sources(&job->corpus.script, &job->stage);
    return write_folder(&generation, request, error);
}

static bool generate(gen_job *job, mf_error *error)
{
    const mf_training_request *request = job->request;
    mf_script *script = &job->corpus.script;
    if (request->corpus.train && !script->graph->updates.count)
        return mf_fail(error, "%s has no loss or no optimizer, so --train is of no use", script->path);
    mf_generation generation =
        start(script, request,
              request->out ? request->out : mf_format(&script->pool, "generated/%s", script->graph->name));
    if (!mf_check_not_model(generation.folder, error) ||
        (job->depfile &&
         !mf_check_result_file(job->depfile, mf_is_depfile, &generation.inputs, script, error)))
        return false;
    MF_EACH (const mf_stage, stage, script->pipeline.stages)
        if (!generate_stage(job, &generation, stage, error))
            return false;
    if (request->corpus.train) /* so that a model carries the graph that its code came from */
        mf_add_copies(&generation, mf_fixed_files(script, NULL, generation.pool));
    return write_folder(&generation, request, error) &&
           (!job->depfile || write_dependencies(&generation, job->depfile, error));
}

static bool is_about_training(const mf_training_request *request)
{
    const mf_corpus_request *data = &request->corpus;
    return data->dev || data->labels || data->negative || data->vectors || data->has_vector_words ||
           data->init || data->encoder || data->pretrained || data->ids || data->dev_ids || data->columns ||
           request->epochs || request->has_patience;
}

static mf_outcome open_and_generate(void *context, mf_error *error)
{
    gen_job *job = context;
    const mf_training_request *request = job->request;
    if (!request->corpus.train && is_about_training(request))
        return MF_MISUSE(error, "flags about training and its data need --train FILE");
    const mf_outcome opened =
        request->corpus.train
            ? mf_open_corpus(&job->corpus, &request->graph, &request->corpus, request->execution.seed, error)
            : mf_open_graph(&job->corpus.script, &request->graph, (mf_definitions){0}, error);
    return opened == MF_DONE ? mf_outcome_of(generate(job, error)) : opened;
}

mf_outcome mf_generate(const mf_training_request *request, const char *depfile, mf_error *error)
{
    gen_job job = {request, .depfile = depfile};
    const mf_outcome outcome = mf_attempt(open_and_generate, &job, error);
    mf_close_script(&job.stage);
    mf_close_corpus(&job.corpus);
    return outcome;
}
