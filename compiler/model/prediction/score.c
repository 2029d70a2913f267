/* `moonfuse eval`: scores a trained model on a labelled file. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/text/json.h"
#include "data/text/text.h"
#include "model/folder/ownership.h"
#include "model/folder/report.h"
#include "model/prediction/model.h"
#include "moonfuse/files.h"

static json_t *score_corpus(mf_model *model, const char *path, FILE *report, json_t **review, mf_error *error)
{
    mf_records records = {0};
    const bool read = mf_read_labelled(&model->task, path, &records, error) &&
                      mf_encode_records(&model->task, &records, model->runner.program, false, error);
    mf_report_notes(model->script.lua);
    json_t *scores = read ? mf_score_records(&model->task, &records, &model->runner, model->batch_size,
                                             report, review, error)
                          : NULL;
    mf_clear_records(&model->task, &records);
    return scores;
}

static json_t *score_tensors(mf_model *model, const char *path, FILE *report, mf_error *error)
{
    mf_dataset dataset = {0};
    json_t *scores = mf_read_tensor_data(&dataset, path, &model->runner.program, 1, error)
                         ? mf_score_loss(&model->runner, mf_all_examples(&dataset), model->batch_size, error)
                         : NULL;
    const json_t *loss = json_object_get(scores, "loss");
    if (scores && report)
        fprintf(report, "%" PRId64 " examples\nloss %.6g\nscore %.2f (100 / (1 + loss))\n",
                dataset.example_count, json_is_real(loss) ? json_real_value(loss) : INFINITY,
                json_real_value(json_object_get(scores, "score")));
    mf_free_dataset(&dataset);
    return scores;
}

static bool write_page(const mf_model *model, const mf_report *report, const char *path, mf_error *error)
{
    char *page = mf_render_report(&model->script, report, error);
    const bool ok = page && mf_write_file(path, page, strlen(page), error);
    free(page);
    return ok;
}

static bool score(mf_model *model, const mf_arguments *arguments, mf_error *error)
{
    const char *page = arguments->report;
    if (page && !mf_check_result_file(page, mf_is_report, arguments, &model->script, error))
        return mf_fail_in(error, "--report");
    mf_report report = {.folder = arguments->operands.items[0], .data = arguments->operands.items[1]};
    FILE *table = arguments->json ? NULL : stdout;
    report.scores = model->task.script
                        ? score_corpus(model, report.data, table, page ? &report.review : NULL, error)
                        : score_tensors(model, report.data, table, error);
    if (report.scores && arguments->json) {
        json_dumpf(report.scores, stdout, MF_JSON_TIDY);
        putchar('\n');
    }
    const bool ok = report.scores && (!page || write_page(model, &report, page, error));
    json_decref(report.scores);
    json_decref(report.review);
    return ok;
}

static mf_status run(const mf_arguments *arguments, mf_error *error)
{
    mf_model model;
    mf_status status = mf_open_model(&model, arguments, MF_EVALUATE, error);
    if (status == MF_SUCCESS)
        status = mf_status_of(score(&model, arguments, error));
    mf_close_model(&model);
    return status;
}

const mf_verb mf_eval_verb = {
    .name = "eval",
    .operands = "DIR FILE",
    .summary = "Score a trained model on a labelled file",
    .optional = "json labels ids columns threshold batch report library",
    .run = run,
};
