/* Links the GPUs of several ranks through NCCL. */
#ifndef MOONFUSE_CUDA_NCCL_H
#define MOONFUSE_CUDA_NCCL_H

#include "../core/link.h"

extern const mf_linker mf_nccl_linker;

#endif
