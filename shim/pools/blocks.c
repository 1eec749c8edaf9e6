#include "shim/pools/blocks.h"

#include "shim/intercept/binding.h"
#include "shim/stacks/python.h"
#include "tracer/api/status.h"

struct block_calls blocks;

static int take(enum pool_name pool, int device, uint64_t address) {
    (void)pool;
    (void)device;
    return address ? 0 : STATUS_OUT_OF_MEMORY;
}

static void give_back(void) {}

void blocks_prepare(void) {
    static struct object pool = {.library = API_POOL, .major = 1};
    void *thunk = binding_of_own(&pool, "poolAllocate", take);
    struct binding *binding = (struct binding *)binding_of_thunk(thunk);
    // Without Python the user's line lies far above the pool.
    if (binding && !python_is_running())
        binding->flags |= FUNCTION_STACK;
    blocks.give_back = binding_of_own(&pool, "poolFree", give_back);
    blocks.take = thunk;
}
