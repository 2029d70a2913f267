#include "base/reserve.h"

#include <stddef.h>
#include <sys/mman.h>

/* A round figure that holds a pool's largest block. It is never touched, so it costs only address space. */
enum { RESERVE_BYTES = 8 << 20 };

typedef struct {
    bool is_wanted;
    void *memory;
} reserve;

static _Thread_local reserve current;

bool mf_call_with_reserve(mf_call *call, void *context, mf_error *error)
{
    const reserve outer = current;
    current = (reserve){.is_wanted = true};
    const bool ok = mf_check_reserve(error) && call(context, error);
    mf_spend_reserve();
    current = outer;
    return ok;
}

bool mf_spend_reserve(void)
{
    void *memory = current.memory;
    current.memory = NULL;
    return memory && munmap(memory, RESERVE_BYTES) == 0;
}

/* Not malloc, which would keep the block for itself, and hold on to smaller ones from then on. */
bool mf_check_reserve(mf_error *error)
{
    if (!current.is_wanted || current.memory)
        return true;
    void *memory = mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    current.memory = memory == MAP_FAILED ? NULL : memory;
    return current.memory || mf_fail(error, "out of memory");
}
