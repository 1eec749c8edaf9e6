// CuPy's own memory hooks hold for one thread, cost microseconds, and show in the program. So the C
// function behind MemoryPool.malloc is wrapped, and the one that frees a PooledMemory. Objects are
// read only through the interpreter's functions and their types' own getters.

#include "shim/pools/adapters.h"
#include "shim/pools/blocks.h"
#include "shim/stacks/python.h"
#include "shim/stacks/python_object.h"
#include "tracer/write/peek.h"

#include <string.h>

#define FUNCTION_METHOD (python_header_extra + 16)
#define DESCRIPTOR_METHOD (python_header_extra + 40)
#define TYPE_BASE (python_header_extra + 256)
#define TYPE_GETTERS (python_header_extra + 248)

enum { TAKES_ONE = 0x8, TAKES_ARRAY_AND_NAMES = 0x82 };

// PyMethodDef and PyGetSetDef.
struct method {
    const char *name;
    void *function;
    int flags;
};
struct getter {
    const char *name;
    void *(*get)(void *object, void *closure);
    void *set, *doc, *closure;
};

static struct {
    void *(*malloc)(void *pool, void *arguments, ptrdiff_t count, void *names);
    void (*free)(void *memory);
    const char *pointer_type, *memory_type, *refusal_type;
    const struct getter *memory, *address, *size, *device;
    bool takes_one;
} cupy;

static struct {
    void (*release)(void *object);
    uint64_t (*as_number)(void *object);
    const char *(*error)(void);
    void (*fetch)(void **type, void **value, void **traceback);
    void (*restore)(void *type, void *value, void *traceback);
} python;

// With no memory for a number, it gives zero.
static uint64_t number_of(void *object, const struct getter *getter) {
    void *value = getter->get(object, getter->closure);
    uint64_t number = value ? python.as_number(value) : 0;
    if (!value)
        python.restore(NULL, NULL, NULL);
    python.release(value);
    return number;
}

static const char *type_of(const char *object) {
    const char *type;
    memcpy(&type, object + OBJECT_TYPE, sizeof type);
    return type;
}

static void note_block(void *pointer) {
    void *memory = cupy.memory->get(pointer, cupy.memory->closure);
    uint64_t address =
        memory && type_of(memory) == cupy.memory_type ? number_of(memory, cupy.address) : 0;
    if (address)
        blocks.take(POOL_CUPY, (int)number_of(memory, cupy.device), address,
                    number_of(memory, cupy.size), false);
    python.release(memory);
}

static void *allocate(void *pool, void *arguments, ptrdiff_t count, void *names) {
    void *pointer = cupy.malloc(pool, arguments, count, names);
    if (pointer && type_of(pointer) == cupy.pointer_type)
        note_block(pointer);
    if (pointer || python.error() != cupy.refusal_type)
        return pointer;
    void *size = cupy.takes_one ? arguments : *(void **)arguments;
    blocks.take(POOL_CUPY, -1, 0, python_is_a(size, TYPE_IS_LONG) ? python.as_number(size) : 0,
                false);
    return NULL;
}

// An exception may be on its way.
static void free_memory(void *memory) {
    void *type;
    void *value;
    void *traceback;
    python.fetch(&type, &value, &traceback);
    uint64_t address = number_of(memory, cupy.address);
    python.restore(type, value, traceback);
    if (address)
        blocks.give_back(address);
    cupy.free(memory);
}

static const struct getter *find_getter(const char *type, const char *name) {
    for (; type; type = python_field(type, TYPE_BASE))
        for (const struct getter *getter = (const void *)python_field(type, TYPE_GETTERS);
             getter && getter->name; getter++)
            if (strcmp(getter->name, name) == 0)
                return getter->get ? getter : NULL;
    return NULL;
}

// It is kept for good. NULL if there is none.
static const char *attribute(const void *object, const char *name) {
    const char *(*get)(const void *, const char *) = python_symbol("PyObject_GetAttrString");
    const char *found = object ? get(object, name) : NULL;
    if (object && !found)
        python.restore(NULL, NULL, NULL);
    return found;
}

static const char *class_of(const void *module, const char *name) {
    const char *found = attribute(module, name);
    return python_is_a(found, TYPE_IS_TYPE) ? found : NULL;
}

// By its options, Cython makes a method descriptor or a function that begins as those of C do.
static struct method *method_of(const char *function) {
    char text[64] = "";
    struct method copy;
    peek_text((struct live_range){0}, text,
              python_field(python_field(function, OBJECT_TYPE), TYPE_NAME), sizeof text);
    bool is_descriptor = strcmp(text, "method_descriptor") == 0;
    struct method *method = (struct method *)python_field(
        function, is_descriptor ? DESCRIPTOR_METHOD : FUNCTION_METHOD);
    bool is_known = (is_descriptor || strstr(text, "cython_function_or_method")) &&
                    peek(&copy, method, sizeof copy) &&
                    peek_text((struct live_range){0}, text, copy.name, sizeof text) &&
                    strcmp(text, "malloc") == 0 &&
                    (copy.flags == TAKES_ONE || copy.flags == TAKES_ARRAY_AND_NAMES);
    return is_known ? method : NULL;
}

static bool is_pending;

// It runs in the main thread, with the interpreter's lock.
static int attach(void *unused) {
    (void)unused;
    is_pending = false;
    if (!python_is_running())
        return 0;
    python = (__typeof__(python)){python_symbol("Py_DecRef"),
                                  python_symbol("PyLong_AsUnsignedLongLongMask"),
                                  python_symbol("PyErr_Occurred"), python_symbol("PyErr_Fetch"),
                                  python_symbol("PyErr_Restore")};
    void *(*modules)(void) = python_symbol("PyImport_GetModuleDict");
    void *(*look_up)(void *, const char *) = python_symbol("PyDict_GetItemString");
    void *module = look_up(modules(), "cupy.cuda.memory");
    struct method *method = method_of(attribute(class_of(module, "MemoryPool"), "malloc"));
    cupy.pointer_type = class_of(module, "MemoryPointer");
    cupy.memory_type = class_of(module, "PooledMemory");
    cupy.refusal_type = class_of(module, "OutOfMemoryError");
    cupy.memory = find_getter(cupy.pointer_type, "mem");
    cupy.address = find_getter(cupy.memory_type, "ptr");
    cupy.size = find_getter(cupy.memory_type, "size");
    cupy.device = find_getter(cupy.memory_type, "device_id");
    if (!method || !cupy.refusal_type || !cupy.memory || !cupy.address || !cupy.size ||
        !cupy.device)
        return 0;
    blocks_prepare();
    void (**slot)(void *) = (void (**)(void *))(cupy.memory_type + TYPE_DEALLOC);
    cupy.takes_one = method->flags == TAKES_ONE;
    cupy.malloc = method->function;
    cupy.free = *slot;
    __atomic_store_n(slot, free_memory, __ATOMIC_RELEASE);
    __atomic_store_n(&method->function, allocate, __ATOMIC_RELEASE);
    return 0;
}

// More of CuPy's modules are imported after the pool's, and each is a chance to find it ready.
void cupy_pool_loaded(const struct object *object) {
    if (!cupy.malloc && !is_pending && strstr(object->map->l_name, "/cupy/"))
        is_pending = python_call_soon(attach);
}
