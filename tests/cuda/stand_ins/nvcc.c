/* Stands in for nvcc in a generated Makefile: compiles a .cu file into an image for the emulated GPU. It
 * needs the stand-in NVRTC on the library path. The real nvcc's flags are tested in tests/toolkit. */
#include <stdlib.h>
#include <string.h>

#include "backend/toolchain/nvrtc.h"
#include "image.h"
#include "moonfuse/cuda/device.h"
#include "moonfuse/files.h"

static bool compile(const char *source_path, const char *image_path, mf_error *error)
{
    mf_pool pool = {0};
    mf_cuda_image image = {0};
    const mf_gpu *gpu = mf_find_gpu(error);
    char *source = gpu ? mf_read_file(source_path, NULL, error) : NULL;
    bool ok = source && mf_build_cuda(&pool, (const char *[]){source}, 1, gpu, &image, error);
    const image_header *header = image.bytes;
    ok = ok && mf_write_file(image_path, image.bytes, sizeof *header + header->library_bytes, error);
    free(source);
    mf_free_pool(&pool);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("a stand-in for nvcc") == EOF;
    mf_error error;
    if (argc < 5 || strcmp(argv[argc - 4], "-fatbin") != 0 || strcmp(argv[argc - 2], "-o") != 0)
        mf_fail(&error, "usage: nvcc [FLAG...] -fatbin SOURCE -o IMAGE");
    else if (compile(argv[argc - 3], argv[argc - 1], &error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
