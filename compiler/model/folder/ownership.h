/* The rule for all that is written: Moonfuse removes or replaces only what it can show that it wrote, never
 * an input, and never through a link.
 *
 * It can show that by a hash that it recorded, as model folders and generated folders do, or by a stamp in
 * the file itself. */
#ifndef MF_MODEL_FOLDER_OWNERSHIP_H
#define MF_MODEL_FOLDER_OWNERSHIP_H

#include "moonfuse/tensor.h"
#include "script/script.h"

/* A generated folder's hashes of its files, by their names; and those of an update that is under way. */
#define MF_GENERATED_FILE ".generated.json"
#define MF_GENERATING_FILE ".generating.json"

/* Whether either lists the file. */
bool mf_was_generated(const char *folder, const char *name);

/* Whether the regular file at `path` bears a stamp. */
typedef bool mf_stamp(const char *path);

/* For making stamps. */
bool mf_file_starts_with(const char *path, const char *start);
bool mf_file_has_metadata(const char *path, const char *key);

/* Whether both exist and are one. The second may be NULL. */
bool mf_is_same_file(const char *first, const char *second);

/* What a piece of work reads, besides its script's sources. Any may be NULL. */
typedef struct {
    const char
        *operands[2]; /* the graph or the model, and a file to score. A model's folder may be written in */
    const char *data[16]; /* each a file, or a folder whose files are all inputs */
} mf_inputs;

/* Fails if the file is one of the inputs, or one of the script's sources. */
bool mf_check_not_input(const char *path, const mf_inputs *inputs, const mf_script *script, mf_error *error);

/* Fails unless `name` is a path down from the folder with no link on it. It need not exist. */
bool mf_check_below(const char *folder, const char *name, mf_error *error);

/* Whether a model folder keeps the name for an entry of its own. */
bool mf_is_entry_name(const char *name);

/* Fails if the path has such a name in a model folder, or lies below one that has. */
bool mf_check_not_entry(const char *path, mf_error *error);

/* Whether a result may go to a file that the user named: one that is new, empty, stamped, or a stream. */
bool mf_check_result_file(const char *path, mf_stamp *is_stamped, const mf_inputs *inputs,
                          const mf_script *script, mf_error *error);

#endif
