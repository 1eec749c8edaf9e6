#include "shim/intercept/binding.h"

#include "shim/base/catalog.h"

#include "shim/base/lock.h"
#include "shim/base/settings.h"

_Static_assert(sizeof(struct binding) == BINDING_BYTES, "the thunks compute a binding's address");

enum {
    // A release that is not described may have added arguments, so more of the stack is passed on.
    SPARE_STACK_WORDS = 12,
    // The bindings of frequent functions lie together, on few pages.
    FREQUENT_END = 128,
    INDEX_ENTRIES = 2 * MAX_BINDINGS,
};

extern char thunks[MAX_BINDINGS][THUNK_BYTES], long_thunks[LONG_THUNKS][LONG_THUNK_BYTES];
__attribute__((used, aligned(PAGE_BYTES))) struct binding bindings[MAX_BINDINGS];
bool (*binding_has_a_mode)(const struct binding *binding);
static uint32_t binding_count = FREQUENT_END;
static uint16_t index_by_address[INDEX_ENTRIES]; // one more than the binding's index

void *binding_thunk(const struct binding *binding) {
    ptrdiff_t index = binding - bindings;
    return index < LONG_THUNKS ? long_thunks[index] : thunks[index];
}

const struct binding *binding_of_thunk(const void *address) {
    size_t index = ((uintptr_t)address - (uintptr_t)thunks) / THUNK_BYTES;
    if ((uintptr_t)address - (uintptr_t)long_thunks < sizeof long_thunks)
        index = ((uintptr_t)address - (uintptr_t)long_thunks) / LONG_THUNK_BYTES;
    return index < binding_count && bindings[index].object ? &bindings[index] : NULL;
}

const struct binding *binding_containing(const void *address) {
    for (const struct binding *each = bindings; each < bindings + binding_count; each++)
        // Another library's symbols may be going away in another thread.
        if (each->has_symbol && each->object->map && (uintptr_t)address >= each->object->start &&
            (uintptr_t)address < each->object->end &&
            (uintptr_t)address - (uintptr_t)each->real < each->symbol->st_size)
            return each;
    return NULL;
}

void *real_function(const struct object *object, const char *name) {
    void *address = object_address(object, name);
    const struct binding *binding = binding_of_thunk(address);
    return binding ? binding->real : address;
}

static struct binding describe(struct object *object, void *real, int function) {
    struct binding binding = {.real = real, .object = object};
    if (function < 0)
        return binding;
    binding.signature = signature_of((uint32_t)function);
    const struct api_function *described = signature_function(&binding.signature);
    binding.shortcuts = SHORTCUT_DESCRIBED;
    if (object->is_described_release && !described->has_floats)
        binding.shortcuts |= SHORTCUT_NO_FLOATS;

    binding.is_core = library_has(object->library, LIBRARY_CORE);
    binding.is_launch = described->hook == HOOK_LAUNCH;
    binding.kernel_param = described->hook_params[0];
    binding.parameters_param = described->hook_params[1];
    binding.flags = described->flags;
    binding.stack_words =
        (uint8_t)(described->stack_words + (object->is_described_release ? 0 : SPARE_STACK_WORDS));
    binding.returns_status = api_type(api_built_in, described->result)->kind == TYPE_STATUS;
    binding.returns_count = api_type(api_built_in, described->result)->kind == TYPE_COUNT;
    binding.has_a_mode = binding_has_a_mode && binding_has_a_mode(&binding);
    return binding;
}

void binding_make_plain(struct binding *binding) {
    if (binding->returns_count || binding->has_a_mode)
        return;
    binding->is_plain = true;
    if (settings.records_all_calls || binding->stack_words ||
        !(binding->shortcuts & SHORTCUT_NO_FLOATS))
        return;
    binding->shortcuts |= (binding->flags & FUNCTION_QUERY ? SHORTCUT_COUNT_OUTER : 0) |
                          (binding->flags & FUNCTION_INNER ? 0 : SHORTCUT_COUNT_INNER);
}

// An unloaded library's bindings are reused only when no other is left, because the loader also
// reports unloading at exit, while other threads still call.
static struct binding *take_binding(int function) {
    static uint32_t long_count, frequent_count = LONG_THUNKS;
    unsigned flags = function < 0 ? 0 : api_function(api_built_in, (size_t)function)->flags;
    if (flags & FUNCTION_FREQUENT && flags & FUNCTION_QUERY && long_count < LONG_THUNKS)
        return &bindings[long_count++];
    if (flags & FUNCTION_FREQUENT && frequent_count < FREQUENT_END)
        return &bindings[frequent_count++];
    if (binding_count < MAX_BINDINGS)
        return &bindings[binding_count++];
    static size_t hand;
    for (size_t i = 0; i < MAX_BINDINGS; i++)
        if (bindings[++hand % MAX_BINDINGS].object && !bindings[hand % MAX_BINDINGS].object->map)
            return &bindings[hand % MAX_BINDINGS];
    return NULL;
}

// The same function always gets the same thunk, since programs compare such pointers.
static struct binding *bind(struct object *object, void *real, int function) {
    size_t at = (uintptr_t)real * UINT64_C(0x9e3779b97f4a7c15) >> 40;
    uint16_t *entry = &index_by_address[at % INDEX_ENTRIES];
    while (*entry && bindings[*entry - 1].object->map) {
        struct binding *known = &bindings[*entry - 1];
        if (known->real == real &&
            (binding_is_described(known) ? known->signature.index : -1) == function)
            return known;
        entry = &index_by_address[++at % INDEX_ENTRIES];
    }
    struct binding *binding = take_binding(function);
    if (binding) {
        *binding = describe(object, real, function);
        *entry = (uint16_t)(binding - bindings + 1);
    }
    return binding;
}

// A name from cuGetProcAddress is the caller's memory.
static const char *keep_name(const char *name) {
    static char kept[32 * 1024];
    static size_t used;
    size_t size = strlen(name) + 1;
    if (size > sizeof kept - used)
        return "(a driver function)";
    used += size;
    return memcpy(kept + used - size, name, size);
}

void *binding_wrap(struct object *object, void *real, int function, const char *name,
                   bool is_described_release) {
    if (binding_of_thunk(real) || !process_lock())
        return real;
    struct binding *binding = bind(object, real, function);
    if (binding && !binding->name && function < 0)
        binding->name = keep_name(name);
    if (binding && binding_is_described(binding) && !is_described_release)
        binding->stack_words =
            signature_function(&binding->signature)->stack_words + SPARE_STACK_WORDS;
    process_unlock();
    return binding ? binding_thunk(binding) : real;
}

void *binding_of_own(struct object *object, const char *name, void *real) {
    static struct link_map no_map;
    object->map = &no_map;
    object->is_described_release = object->version_was_asked = true;
    return binding_wrap(object, real,
                        api_find_function(api_built_in, name, object->library, object->major), name,
                        true);
}

void bindings_wrap_library(struct object *object) {
    if (!object_unlock_symbols(object, true)) {
        CATALOG(event_unrecorded, .library = object->library, .function = "(all of its functions)");
        return;
    }
    bool is_locked = process_lock();
    bool ran_out = false;
    size_t count = object_symbol_count(object);
    for (Elf64_Sym *symbol = object->symbols; symbol < object->symbols + count; symbol++) {
        const char *name = object->names + symbol->st_name;
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
            !library_owns(api_library(object->library), name))
            continue;
        int function = api_find_function(api_built_in, name, object->library, object->major);
        void *real = (void *)(object->map->l_addr + symbol->st_value);
        struct binding *binding = bind(object, real, function);
        ran_out |= !binding;
        if (binding) {
            binding->symbol = symbol;
            binding->has_symbol = true;
            object_redirect(object, symbol, binding_thunk(binding));
        }
    }
    if (is_locked)
        process_unlock();
    object_unlock_symbols(object, false);
    if (ran_out)
        CATALOG(event_unrecorded, .library = object->library,
                .function = "(some of its functions)");
}
