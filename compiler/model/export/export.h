/* Writes a trained model as a folder that builds and runs where Moonfuse is not installed. */
#ifndef MF_MODEL_EXPORT_EXPORT_H
#define MF_MODEL_EXPORT_EXPORT_H

#include "model/prediction/model.h"

mf_outcome mf_export_model(const mf_model_request *request, const char *out, bool overwrite, mf_error *error);

#endif
