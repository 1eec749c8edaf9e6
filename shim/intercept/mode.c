#include "shim/intercept/mode.h"

#include <sys/mman.h>

const struct mode *modes[MAX_MODES + 1];
void (*record_listener)(struct thread *thread, const uint8_t *record, uint32_t function);

static size_t index_of(const struct mode *mode) {
    size_t index = 0;
    while (modes[index] != mode)
        index++;
    return index;
}

static bool has_a_mode(const struct binding *binding) {
    FOR_EACH_MODE (mode, concerns) {
        if (mode->concerns(binding))
            return true;
    }
    return false;
}

void mode_register(const struct mode *mode) {
    modes[index_of(NULL)] = mode;
    binding_has_a_mode = has_a_mode;
}

void *mode_state(struct thread *thread, const struct mode *mode) {
    void **state = &thread->mode_states[index_of(mode)];
    if (!*state)
        *state = mmap(NULL, mode->thread_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                      -1, 0);
    return *state == MAP_FAILED ? NULL : *state;
}
