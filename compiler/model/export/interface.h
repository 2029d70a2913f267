/* The files through which an export is used: its header, Makefile, examples and Python module. They are
 * filled in from runtime/export/templates. */
#ifndef MF_MODEL_EXPORT_INTERFACE_H
#define MF_MODEL_EXPORT_INTERFACE_H

#include "model/gen/generation.h"

/* `layout` is the hash that the export's weights bear. */
bool mf_add_interface(mf_generation *export, const mf_plan *plan, const char *layout, bool has_task,
                      mf_error *error);

#endif
