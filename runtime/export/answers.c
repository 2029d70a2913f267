/* An mf_answerer is a moonfuse_model under the name that exports give it. */
#include "answers.h"

#include "forks.h"
#include "moonfuse.h"

/* One call of the interface. */
typedef struct {
    moonfuse_model *model;
    const struct mf_program *program;
    const char *layout, *folder, *text;
    int threads;
    char *answers;
} request;

/* Such as that a sentence was cut short, which the answers alone would not show. */
static void print_note(void *unused, const char *text)
{
    (void)unused;
    fprintf(stderr, "%s\n", text);
}

static bool open_model(void *context, mf_error *error)
{
    request *asked = context;
    moonfuse_error failure;
    asked->model = moonfuse_open_export(asked->folder, asked->program, asked->layout,
                                        asked->threads > 0 ? asked->threads : 0,
                                        &(moonfuse_callbacks){.note = print_note}, &failure);
    return asked->model || mf_fail(error, "%s", failure.message);
}

mf_answerer *mf_open_answerer(const struct mf_program *program, const char *layout, const char *folder,
                              int threads, mf_error *error)
{
    request asked = {.program = program, .layout = layout, .folder = folder, .threads = threads};
    mf_call_between_forks(open_model, &asked, error);
    return (mf_answerer *)asked.model;
}

void mf_close_answerer(mf_answerer *model)
{
    moonfuse_close_model((moonfuse_model *)model);
}

/* The message is passed on after a success too, when it names the entries that could not be read. */
static bool answer(void *context, mf_error *error)
{
    request *asked = context;
    moonfuse_error outcome;
    asked->answers = moonfuse_predict(asked->model, asked->text, NULL, &outcome);
    mf_fail(error, "%s", outcome.message);
    return asked->answers != NULL;
}

char *mf_answer_text(mf_answerer *model, const char *text, mf_error *error)
{
    request asked = {(moonfuse_model *)model, .text = text};
    mf_call_between_forks(answer, &asked, error);
    return asked.answers;
}
