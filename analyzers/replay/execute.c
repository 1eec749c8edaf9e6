#include "analyzers/replay/execute.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GUARD_BYTES = 64 * 1024,
    TILE_BYTES = 1 << 20,
    MAX_STACK_WORDS = 48,
    FIRST_INTEGER_SLOT = 32,
    FIRST_STACK_SLOT = 176
};

// The slots of the API description, as a call in the x86-64 convention takes them.
struct frame {
    uint64_t result[4], integers[6];
    double floats[8];
    uint64_t unused[4];
    struct stack_words {
        uint64_t words[MAX_STACK_WORDS];
    } stack;
};
_Static_assert(offsetof(struct frame, integers) == FIRST_INTEGER_SLOT &&
                   offsetof(struct frame, stack) == FIRST_STACK_SLOT,
               "as in abi.py");

typedef int any_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, double, double,
                         double, double, double, double, double, double, struct stack_words);

// All of this is in the child, which ends without freeing anything.
struct machine {
    const struct plan *plan;
    struct replay *replay; // shared with the parent
    uint64_t *buffers, *handles;
};

G_GNUC_PRINTF(2, 3)
_Noreturn static void give_up(const struct machine *machine, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(machine->replay->text, sizeof machine->replay->text, format, arguments);
    va_end(arguments);
    machine->replay->has_reached_call = false;
    _exit(0);
}

// By its usual name and never by a path from the trace, so that another copy can be tried.
static int call_function(const struct machine *machine, enum api_library library, unsigned major,
                         const char *symbol, const struct frame *frame) {
    bool has_minor = major == 11 && library == API_RUNTIME;
    g_autofree char *file =
        g_strdup_printf("%s.so.%u%s", api_library_file(library), major, has_minor ? ".0" : "");
    void *loaded = dlopen(file, RTLD_NOW);
    any_function *function = loaded ? dlsym(loaded, symbol) : NULL;
    if (!function)
        give_up(machine, "%s", dlerror());
    const uint64_t *i = frame->integers;
    const double *f = frame->floats;
    return function(i[0], i[1], i[2], i[3], i[4], i[5], f[0], f[1], f[2], f[3], f[4], f[5], f[6],
                    f[7], frame->stack);
}

#define DRIVER(machine, symbol, ...)                                                               \
    call_function(machine, API_DRIVER, 1, symbol, &(struct frame){.integers = {__VA_ARGS__}})
#define MUST(machine, symbol, ...) must(machine, symbol, DRIVER(machine, symbol, __VA_ARGS__))

static void must(const struct machine *machine, const char *name, int status) {
    if (status)
        give_up(machine, "%s returned %d while the call was being set up", name, status);
}

static uint64_t guard_size(const struct buffer *buffer) {
    return buffer->overrun + GUARD_BYTES;
}

static void make_buffers(struct machine *machine) {
    static uint16_t tile[TILE_BYTES / sizeof(uint16_t)];
    g_autoptr(GRand) numbers = g_rand_new_with_seed(1);
    for (unsigned i = 0; i < machine->plan->buffers->len; i++) {
        const struct buffer *buffer = &g_array_index(machine->plan->buffers, struct buffer, i);
        uint64_t size = buffer->end - buffer->start;
        uint64_t *memory = &machine->buffers[i];
        for (size_t at = 0; at < G_N_ELEMENTS(tile); at++)
            tile[at] = (uint16_t)(FILL_BASE | (g_rand_int(numbers) & FILL_MASK));
        MUST(machine, buffer->is_host ? "cuMemAllocHost_v2" : "cuMemAlloc_v2", (uintptr_t)memory,
             size + guard_size(buffer));
        MUST(machine, "cuMemcpy", *memory, (uintptr_t)tile, MIN(size, TILE_BYTES));
        for (uint64_t done = TILE_BYTES; done < size; done *= 2)
            MUST(machine, "cuMemcpy", *memory + done, *memory, MIN(done, size - done));
        MUST(machine, "cuMemsetD8_v2", *memory + size, GUARD_BYTE, guard_size(buffer));
    }
    MUST(machine, "cuCtxSynchronize", 0);
}

static void check_guards(const struct machine *machine) {
    static uint8_t part[GUARD_BYTES];
    for (unsigned i = 0; i < machine->plan->buffers->len && !machine->replay->overrun_bytes; i++) {
        const struct buffer *buffer = &g_array_index(machine->plan->buffers, struct buffer, i);
        for (uint64_t done = 0; done < guard_size(buffer); done += sizeof part) {
            size_t size = MIN(sizeof part, guard_size(buffer) - done);
            MUST(machine, "cuMemcpy", (uintptr_t)part,
                 machine->buffers[i] + buffer->end - buffer->start + done, size);
            while (size && part[size - 1] == GUARD_BYTE)
                size--;
            if (size)
                machine->replay->overrun_bytes = done + size;
        }
        machine->replay->overrun_buffer = i;
    }
}

static void fill_card(const struct machine *machine) {
    uint64_t spare = machine->plan->free_bytes < FULL_CARD_BYTES ? 0 : machine->plan->free_bytes;
    uint64_t free = 0;
    uint64_t total;
    uint64_t block;
    for (uint64_t size = UINT64_C(1) << 40; size >= 512; size /= 2)
        while (!DRIVER(machine, "cuMemGetInfo_v2", (uintptr_t)&free, (uintptr_t)&total) &&
               free >= spare + size && !DRIVER(machine, "cuMemAlloc_v2", (uintptr_t)&block, size))
            ;
}

static uint64_t resolve(const struct machine *machine, struct value value) {
    return value.kind == VALUE_HANDLE   ? machine->handles[value.index]
           : value.kind == VALUE_BUFFER ? machine->buffers[value.index] + value.bits
                                        : value.bits;
}

static uint64_t argument_bits(const struct machine *machine, const struct argument *argument) {
    const struct value *values = (const struct value *)argument->values->data;
    if (!argument->values->len)
        return 0;
    if (!argument->is_pointer)
        return resolve(machine, *values);
    if (argument->values->len == 1 && values->kind == VALUE_HANDLE)
        return (uintptr_t)&machine->handles[values->index];
    size_t unit = is_opaque(argument->type) ? sizeof(uint64_t) : argument->type->size;
    // With room to spare, since a complex factor is wider than what is recorded of it.
    uint8_t *block = g_malloc0((argument->values->len + 1) * sizeof(uint64_t));
    for (unsigned i = 0; i < argument->values->len; i++)
        memcpy(block + i * unit, &(uint64_t){resolve(machine, values[i])}, unit);
    return (uintptr_t)block;
}

static int make_call(const struct machine *machine, const struct planned_call *planned) {
    const struct call *call = planned->call;
    const struct api_function *known =
        api_function(api_built_in, (size_t)call_process(call)->description->built_in[call->index]);
    struct frame frame = {0};
    for (unsigned i = 0; i < planned->arguments->len; i++) {
        size_t slot = api_param(api_built_in, known->first_param + i)->slot;
        if (slot + sizeof(uint64_t) > sizeof frame)
            give_up(machine, "%s has too many arguments", planned->name);
        memcpy((char *)&frame + slot,
               &(uint64_t){
                   argument_bits(machine, &g_array_index(planned->arguments, struct argument, i))},
               sizeof(uint64_t));
    }
    return call_function(machine, known->library, planned->major, planned->symbol, &frame);
}

static void run(struct machine *machine, bool fills_card) {
    const struct plan *plan = machine->plan;
    struct replay *replay = machine->replay;
    if (plan->uses_gpu) {
        uint64_t context = 0;
        MUST(machine, "cuInit", 0);
        MUST(machine, "cuDevicePrimaryCtxRetain", (uintptr_t)&context, 0);
        MUST(machine, "cuCtxSetCurrent", context);
        make_buffers(machine);
    }
    for (unsigned i = 0; i + 1 < plan->calls->len; i++) {
        const struct planned_call *planned = &g_array_index(plan->calls, struct planned_call, i);
        must(machine, planned->name, make_call(machine, planned));
    }
    if (fills_card)
        fill_card(machine);
    replay->has_reached_call = true;
    replay->status = make_call(machine, plan_target(plan));
    if (plan->uses_gpu && !replay->status &&
        !(replay->work_status = DRIVER(machine, "cuCtxSynchronize", 0)))
        check_guards(machine);
    replay->end = REPLAY_RETURNED;
}

struct replay plan_execute(const struct plan *plan, bool fills_card, unsigned seconds) {
    struct replay *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct replay replay = {.text = "a process could not be started"};
    if (shared == MAP_FAILED)
        return replay;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        alarm(seconds);
        run(&(struct machine){plan, shared, g_new0(uint64_t, plan->buffers->len + 1),
                              g_new0(uint64_t, plan->handles->len + 1)},
            fills_card);
        _exit(0);
    }
    int status = 0;
    if (child > 0 && waitpid(child, &status, 0) == child)
        replay = *shared;
    munmap(shared, sizeof *shared);
    if (WIFSIGNALED(status) && replay.has_reached_call) {
        replay.end = WTERMSIG(status) == SIGALRM ? REPLAY_HUNG : REPLAY_CRASHED;
        replay.status = WTERMSIG(status);
    } else if (replay.end == REPLAY_IMPOSSIBLE && !*replay.text) {
        g_strlcpy(replay.text, "setting the call up crashed or took too long", sizeof replay.text);
    }
    return replay;
}
