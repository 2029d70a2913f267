/* What Moonfuse records of its work as JSON, to recognise that work later. */
#ifndef MF_MODEL_FOLDER_RECORDS_H
#define MF_MODEL_FOLDER_RECORDS_H

#include <jansson.h>
#include <stdint.h>

#include "base/pool.h"
#include "moonfuse/files.h"

enum { MF_HASH_DIGITS = 16 };

json_t *mf_describe_hash(uint64_t hash);

/* It ends in a line feed. */
const char *mf_json_text(const json_t *value, size_t flags, mf_pool *pool);
bool mf_write_json(const char *folder, const char *name, const json_t *value, mf_error *error);

/* Fails on the first member of `now` that `saved` has otherwise, saying what it was and is. */
bool mf_check_same_members(const json_t *saved, json_t *now, mf_error *error);

#endif
