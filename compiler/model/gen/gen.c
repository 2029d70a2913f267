/* moonfuse gen: writes a graph's programs as C or CUDA, with a header, a benchmark and a Makefile. */
#include "model/gen/gen.h"

#include "backend/common/names.h"
#include "backend/toolchain/toolchain.h"
#include "base/writer.h"
#include "model/corpus/corpus.h"
#include "model/graph/programs.h"
#include "moonfuse/files.h"

static void add_file(mf_generation *generation, const char *stem, const char *suffix, const char *text)
{
    const char *name = mf_format(generation->pool, "%s%s", stem, suffix);
    MF_PUSH(generation->pool, generation->files, (mf_generated_file){name, .text = text});
}

void mf_add_copies(mf_generation *generation, mf_named_texts files)
{
    MF_EACH (const mf_named_text, file, files)
        MF_PUSH(generation->pool, generation->files,
                (mf_generated_file){file->name, file->text, .is_copy = true});
}

void mf_add_c_program(mf_generation *generation, const mf_plan *plan, const mf_settings *settings)
{
    mf_text source;
    mf_emit_c(plan, settings, mf_start_text(&source));
    add_file(generation, mf_program_symbol(plan), ".c", mf_finish_text(generation->pool, &source));
}

static void add_cuda(mf_generation *generation, const mf_plan *plan)
{
    const char *symbol = mf_program_symbol(plan);
    mf_text kernels, host;
    mf_emit_cuda(plan, mf_start_text(&kernels));
    add_file(generation, symbol, ".cu", mf_finish_text(generation->pool, &kernels));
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
    add_file(generation, symbol, ".c", mf_finish_text(generation->pool, &host));
}

/* Returns its symbol. */
static const char *add_program(mf_generation *generation, mf_purpose purpose, bool fuse, mf_error *error)
{
    mf_settings settings = generation->arguments->settings;
    settings.fuse = fuse;
    const mf_plan *plan = mf_plan_program(generation->script->graph, purpose, &settings, error);
    if (!plan)
        return NULL;
    if (generation->for_cuda)
        add_cuda(generation, plan);
    else
        mf_add_c_program(generation, plan, &settings);
    return mf_program_symbol(plan);
}

/* The library has each program that the graph can give. The benchmark adds the other form of training. */
static bool add_programs(mf_generation *generation, mf_error *error)
{
    const mf_graph *graph = generation->script->graph;
    const bool fuse = generation->arguments->settings.fuse;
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
    add_file(generation, name, ".h", mf_finish_text(generation->pool, &header));
}

static void add_benchmark(mf_generation *generation)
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
                                 generation->fused, generation->unfused,
                                 (long long)generation->arguments->batch, generation->arguments->threads);
    add_file(generation, "bench", ".c", text);
}

static void add_origin(mf_generation *generation)
{
    add_file(
        generation, generation->name, "_origin.c",
        mf_format(
            generation->pool,
            "/* What this code was generated from. `moonfuse train --library` refuses anything else. */\n"
            "const char %s_origin[] = %s;\n",
            generation->name, mf_quoted(generation->pool, generation->origin)));
}

static bool add_build_files(mf_generation *generation, mf_error *error)
{
    mf_pool *pool = generation->pool;
    add_file(generation, "compile", ".flags",
             mf_format(pool, "%s\n%s\n", MF_KERNEL_FLAGS, generation->isa_flags));
    mf_text makefile;
    const bool ok = mf_print_makefile(generation, mf_start_text(&makefile), error);
    add_file(generation, "Makefile", "", mf_finish_text(pool, &makefile));
    return ok;
}

static bool write_dependencies(const mf_generation *generation, mf_error *error)
{
    mf_atomic_file file;
    if (!mf_begin_file(&file, generation->arguments->depfile, error))
        return false;
    mf_print_dependencies(generation, file.stream);
    return mf_commit_file(&file, error);
}

mf_generation mf_start_generation(mf_script *script, const mf_arguments *arguments, const char *folder)
{
    const bool for_cuda = arguments->settings.device == MF_CUDA;
    return (mf_generation){
        .for_cuda = for_cuda,
        .isa_flags =
            for_cuda ? "" : mf_isa_flags(arguments->settings.isa, arguments->settings.precision == MF_BF16),
        .pool = &script->pool,
        .arguments = arguments,
        .script = script,
        .name = mf_identifier(&script->pool, script->graph->name),
        .origin = mf_describe_origin(script, arguments),
        .folder = folder};
}

static bool write_folder(mf_generation *generation, mf_error *error)
{
    if (!add_programs(generation, error))
        return false;
    add_header(generation);
    if (generation->fused) {
        add_benchmark(generation);
        add_origin(generation);
    }
    if (!mf_make_folders(generation->folder, error) || !add_build_files(generation, error) ||
        !mf_write_generation(generation, error))
        return false;
    fprintf(stderr, "wrote %s for %s\n", generation->folder,
            generation->for_cuda ? "cuda" : mf_isa_name(generation->arguments->settings.isa));
    return true;
}

static bool generate_stage(const mf_generation *owner, mf_script *own, const mf_stage *stage, mf_error *error)
{
    mf_script script;
    const char *folder = mf_format(owner->pool, "%s/%s", owner->folder, stage->name);
    bool ok = mf_open_stage(&script, owner->script, stage, owner->arguments, error) &&
              mf_check_below(owner->folder, stage->name, error) && mf_check_not_model(folder, error);
    if (ok) {
        mf_generation generation = mf_start_generation(&script, owner->arguments, folder);
        generation.is_stage = true;
        if (owner->arguments->train)
            mf_adopt_sources(own, &script);
        ok = write_folder(&generation, error);
    }
    mf_close_script(&script);
    return ok;
}

static bool generate(mf_script *script, const mf_arguments *arguments, mf_error *error)
{
    if (arguments->train && !script->graph->updates.count)
        return mf_fail(error, "%s has no loss or no optimizer, so --train is of no use", script->path);
    mf_generation generation = mf_start_generation(
        script, arguments,
        arguments->out ? arguments->out : mf_format(&script->pool, "generated/%s", script->graph->name));
    if (!mf_check_not_model(generation.folder, error) ||
        (arguments->depfile &&
         !mf_check_result_file(arguments->depfile, mf_is_depfile, arguments, script, error)))
        return false;
    MF_EACH (const mf_stage, stage, script->pipeline.stages)
        if (!generate_stage(&generation, script, stage, error))
            return false;
    if (arguments->train) /* so that a model carries the graph that its code came from */
        mf_add_copies(&generation, mf_fixed_files(script, NULL, generation.pool));
    return write_folder(&generation, error) &&
           (!arguments->depfile || write_dependencies(&generation, error));
}

static mf_status run_verb(const mf_arguments *arguments, mf_error *error)
{
    if (!arguments->train &&
        (arguments->dev || arguments->labels || arguments->negative || arguments->vectors ||
         arguments->has_vector_words || arguments->init || arguments->encoder || arguments->pretrained ||
         arguments->ids || arguments->dev_ids || arguments->columns || arguments->epochs ||
         arguments->has_patience)) {
        mf_fail(error, "flags about training and its data need --train FILE");
        return MF_WRONG_USAGE;
    }
    mf_corpus corpus = {0};
    mf_status status = arguments->train ? mf_open_corpus(&corpus, arguments, error)
                                        : mf_open_graph(&corpus.script, arguments, NULL, 0, error);
    if (status == MF_SUCCESS)
        status = mf_status_of(generate(&corpus.script, arguments, error));
    mf_close_corpus(&corpus);
    return status;
}

const mf_verb mf_gen_verb = {
    .name = "gen",
    .operands = "GRAPH",
    .summary = "Write a graph as C or CUDA, with a header, a benchmark and a Makefile",
    .optional = "out overwrite depfile train columns epochs patience batch " MF_CORPUS_FLAGS,
    .run = run_verb,
};
