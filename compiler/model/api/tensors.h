/* Between the tensors of moonfuse.h and the runtime's sets. */
#ifndef MF_MODEL_API_TENSORS_H
#define MF_MODEL_API_TENSORS_H

#include "moonfuse.h"
#include "moonfuse/tensor.h"

/* Checks a caller's tensors, and adds them to a set, which borrows their elements. */
bool mf_borrow_tensors(mf_tensors *set, const moonfuse_tensor *tensors, int count, mf_error *error);

/* Takes the set over and leaves it empty, or else returns NULL and leaves it as it is. */
moonfuse_tensors *mf_give_tensors(mf_tensors *set, mf_error *error);

#endif
