#include "shim/entry/nvtx.h"

#include "shim/intercept/binding.h"
#include "shim/intercept/thread.h"

#include <string.h>

#define ENTRY "InitializeInjectionNvtx2"

enum { CALLBACKS_TABLE = 1, CORE_MODULE = 1, DOMAIN_MODULE = 5 };
enum { MESSAGE_TEXT = 1, MESSAGE_REGISTERED = 3 };
enum { NOT_TRACKED = -2, REGISTERED_BYTES = 16 << 20 };

struct attributes {
    char head[32];
    int32_t message_type;
    const char *message;
};

// The thunks of the five functions that all of NVTX's forms are recorded as.
static struct {
    void (*mark)(const char *);
    int (*push)(const char *);
    int (*pop)(void);
    uint64_t (*start)(const char *);
    void (*end)(uint64_t);
} recorded;

static void do_nothing(void) {}

// What NVTX returns when no tool listens.
static int give_no_depth(void) {
    return NOT_TRACKED;
}

static uint64_t give_id(void) {
    static uint64_t last;
    return __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

// Without a tool the attributes are never read, so they may be wild.
static const char *message_of(const struct attributes *attributes) {
    struct attributes copy;
    bool has_text = peek_unless_live(live_stack(&copy), &copy, attributes, sizeof copy) &&
                    (copy.message_type == MESSAGE_TEXT || copy.message_type == MESSAGE_REGISTERED);
    return has_text ? copy.message : NULL;
}

static void mark(const struct attributes *attributes) {
    recorded.mark(message_of(attributes));
}

static int push(const struct attributes *attributes) {
    return recorded.push(message_of(attributes));
}

static uint64_t start(const struct attributes *attributes) {
    return recorded.start(message_of(attributes));
}

static int push_wide(void) {
    return recorded.push(NULL);
}

static uint64_t start_wide(void) {
    return recorded.start(NULL);
}

// No domain is ever created, since some libraries do much more once they have one.
static void mark_in(const void *domain, const struct attributes *attributes) {
    (void)domain;
    mark(attributes);
}

static int push_in(const void *domain, const struct attributes *attributes) {
    (void)domain;
    return push(attributes);
}

static uint64_t start_in(const void *domain, const struct attributes *attributes) {
    (void)domain;
    return start(attributes);
}

static void end_in(const void *domain, uint64_t id) {
    (void)domain;
    recorded.end(id);
}

// The handle is a copy of the text.
static const char *register_text(const void *domain, const char *text) {
    (void)domain;
    static char kept[REGISTERED_BYTES];
    static size_t used;
    char copy[PAGE_BYTES / 4];
    if (!peek_text((struct live_range){0}, copy, text, sizeof copy))
        return NULL;
    size_t size = strlen(copy) + 1;
    size_t at = __atomic_fetch_add(&used, size, __ATOMIC_RELAXED);
    return at + size <= sizeof kept ? memcpy(kept + at, copy, size) : NULL;
}

static void *wrap(const char *name, void *real) {
    static struct object nvtx = {.library = API_NVTX, .major = 3};
    return binding_of_own(&nvtx, name, real);
}

static int initialise(const void *(*get_table)(uint32_t)) {
    const struct {
        size_t size;
        int (*get_slots)(int module, void ****slots, unsigned *count);
    } *callbacks = get_table(CALLBACKS_TABLE);
    recorded =
        (__typeof__(recorded)){wrap("nvtxMarkA", do_nothing), wrap("nvtxRangePushA", give_no_depth),
                               wrap("nvtxRangePop", give_no_depth),
                               wrap("nvtxRangeStartA", give_id), wrap("nvtxRangeEnd", do_nothing)};
    // By NvtxCallbackIdCore and NvtxCallbackIdCore2. A wide text is passed over, and its range is
    // not.
    void *const functions[][12] = {
        [CORE_MODULE] = {NULL, mark, recorded.mark, NULL, start, recorded.start, start_wide,
                         recorded.end, push, recorded.push, push_wide, recorded.pop},
        [DOMAIN_MODULE] = {NULL, mark_in, start_in, end_in, push_in,
                           recorded.pop, [10] = register_text},
    };
    for (int module = CORE_MODULE; callbacks && module <= DOMAIN_MODULE; module++) {
        void ***slots;
        unsigned count = 0;
        if (!functions[module][1] || !callbacks->get_slots(module, &slots, &count))
            continue;
        for (unsigned i = 0; i < count && i < sizeof *functions / sizeof **functions; i++)
            if (functions[module][i] && slots[i])
                *slots[i] = functions[module][i];
    }
    return callbacks != NULL;
}

// In a process that is not being recorded.
__attribute__((visibility("default"))) int InitializeInjectionNvtx2(void) {
    return 0;
}

void nvtx_loaded(const struct object *object) {
    Elf64_Sym *entry =
        strcmp(object->soname, "libcutrace.so") == 0 ? object_find(object, ENTRY, NULL) : NULL;
    if (entry && object_unlock_symbols(object, true)) {
        object_redirect(object, entry, initialise);
        object_unlock_symbols(object, false);
    }
}
