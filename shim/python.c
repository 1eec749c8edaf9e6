// A thread that is inside a C call cannot change its own frames, and they keep their code objects
// alive, so it may read them whether or not it holds the interpreter's lock.

#include "shim/python.h"

#include "shim/process.h"

#include <stdlib.h>
#include <string.h>

// Offsets in CPython's structs. tests/ runs each version that is installed.
struct layout {
    uint8_t thread_frame;
    int8_t inner_frame; // in the _PyCFrame between the two, where there is one
    uint8_t previous, code, instruction;
    uint8_t owner;        // zero where all frames are Python's
    uint8_t instructions; // zero where `instruction` is an index and not a pointer
    uint8_t index_scale;
    uint8_t file, name, first_line;
    uint8_t ascii_data, other_data;
    bool may_lack_code; // a frame may run something other than a code object
};

enum { FIRST_MINOR = 9, LAST_MINOR = 14 };

static const struct layout layouts[LAST_MINOR - FIRST_MINOR + 1] = {
    {24, -1, 24, 32, 104, 0, 0, 1, 104, 112, 40, 48, 72, false},
    {24, -1, 24, 32, 96, 0, 0, 2, 104, 112, 40, 48, 72, false},
    {56, 8, 48, 32, 56, 69, 184, 0, 112, 120, 72, 48, 72, false},
    {56, 0, 8, 0, 56, 70, 192, 0, 112, 120, 68, 40, 56, false},
    {72, -1, 8, 0, 56, 70, 200, 0, 112, 120, 68, 40, 56, true},
    {72, -1, 8, 0, 56, 74, 208, 0, 112, 120, 68, 40, 56, true},
};

enum {
    OBJECT_TYPE = 8,
    TEXT_LENGTH = 16,
    TEXT_STATE = 32,
    STATE_COMPACT = 0x20,
    STATE_ASCII = 0x40,
    OWNED_BY_INTERPRETER = 3, // from here up, frames that only mark an entry from C
    REFERENCE_TAG = 3,
};

static struct {
    const struct object *object;
    const struct layout *layout;
    bool is_examined;
    const char *(*thread_state)(void);
    int (*is_initialized)(void);
    int (*address_to_line)(const void *, int);
    const void *code_type, *text_type;
} python;

static const char *pointer_at(const char *object, size_t offset) {
    return *(const char *const *)(object + offset);
}

void *python_symbol(const char *name) {
    return object_address(python.object, name);
}

void python_loaded(const struct object *object) {
    if (python.object || !object_address(object, "PyGILState_GetThisThreadState"))
        return;
    python.object = object;
    python.thread_state = python_symbol("PyGILState_GetThisThreadState");
    python.is_initialized = python_symbol("Py_IsInitialized");
    python.address_to_line = python_symbol("PyCode_Addr2Line");
}

void python_unloaded(const struct object *object) {
    if (python.object == object)
        memset(&python, 0, sizeof python);
}

bool python_is_present(void) {
    return python.layout != NULL;
}

// A program that uses a variable of libpython has the copy of it that counts.
static const void *variable(const char *name) {
    const void *copy = object_address(objects, name);
    return copy ? copy : python_symbol(name);
}

static void examine(void) {
    const char *(*get_version)(void) = python_symbol("Py_GetVersion");
    const char *version = get_version ? get_version() : "";
    long minor = strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;
    // Free-threaded and reference-tracing builds lay their objects out differently.
    bool is_usual = !python_symbol("_Py_MergeZeroLocalRefcount") &&
                    !python_symbol("PyModule_Create2TraceRefs") && python.address_to_line;
    python.code_type = variable("PyCode_Type");
    python.text_type = variable("PyUnicode_Type");
    if (is_usual && minor >= FIRST_MINOR && minor <= LAST_MINOR)
        python.layout = &layouts[minor - FIRST_MINOR];
    __atomic_store_n(&python.is_examined, true, __ATOMIC_RELEASE);
}

bool python_is_running(void) {
    // Shutdown clears this before it frees other threads' frames.
    if (!python.is_initialized || !python.is_initialized())
        return false;
    if (!__atomic_load_n(&python.is_examined, __ATOMIC_ACQUIRE))
        examine();
    return python.layout != NULL;
}

size_t python_frames(struct python_frame *frames) {
    const char *state = python_is_running() ? python.thread_state() : NULL;
    if (!state)
        return 0;
    const struct layout *layout = python.layout;
    const char *frame = pointer_at(state, layout->thread_frame);
    if (frame && layout->inner_frame >= 0)
        frame = pointer_at(frame, (size_t)layout->inner_frame);
    size_t count = 0;
    for (; frame && count < MAX_PYTHON_FRAMES; frame = pointer_at(frame, layout->previous)) {
        if (layout->owner && frame[layout->owner] >= OWNED_BY_INTERPRETER)
            continue;
        const char *code =
            (const char *)((uintptr_t)pointer_at(frame, layout->code) & ~(uintptr_t)REFERENCE_TAG);
        if (!code || (layout->may_lack_code && pointer_at(code, OBJECT_TYPE) != python.code_type))
            continue;
        intptr_t offset =
            layout->instructions
                ? pointer_at(frame, layout->instruction) - code - layout->instructions
                : (intptr_t)layout->index_scale * *(const int *)(frame + layout->instruction);
        frames[count++] = (struct python_frame){code, offset};
    }
    return count;
}

int python_line(const struct python_frame *frame) {
    int line = python.address_to_line(frame->code, (int)frame->offset);
    return line > 0 ? line : 0;
}

uint64_t python_code_id(const char *code) {
    const struct layout *layout = python.layout;
    uint64_t names = (uintptr_t)pointer_at(code, layout->file) * 31 +
                     (uintptr_t)pointer_at(code, layout->name) +
                     ((uint64_t) * (const uint32_t *)(code + layout->first_line) << 44);
    return hash_mix((uintptr_t)code << 13, names) | 1;
}

static size_t encode_utf8(uint32_t letter, char *to) {
    size_t length = letter < 0x80 ? 1 : letter < 0x800 ? 2 : letter < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, letter >>= 6)
        to[i] = (char)(0x80 | (letter & 0x3f));
    to[0] = (char)(length == 1 ? letter : 0xf00U >> length | letter);
    return length;
}

void python_copy_text(const char *object, char *text, size_t size) {
    size_t used = 0;
    if (object && pointer_at(object, OBJECT_TYPE) == python.text_type &&
        object[TEXT_STATE] & STATE_COMPACT) {
        size_t width = (size_t)object[TEXT_STATE] >> 2 & 7;
        size_t length = *(const size_t *)(object + TEXT_LENGTH);
        const char *data = object + (object[TEXT_STATE] & STATE_ASCII ? python.layout->ascii_data
                                                                      : python.layout->other_data);
        for (size_t i = 0; i < length && used + 4 < size; i++)
            used += encode_utf8((uint32_t)api_read_integer(data + i * width, width, false),
                                text + used);
    }
    text[used] = '\0';
}

uint64_t python_record_code(const char *code) {
    uint64_t id = python_code_id(code);
    if (process_is_new(id)) {
        char file[1024];
        char name[256];
        python_copy_text(pointer_at(code, python.layout->file), file, sizeof file);
        python_copy_text(pointer_at(code, python.layout->name), name, sizeof name);
        CATALOG(EVENT_CODE, NUMBERS(id), TEXTS(file, name));
    }
    return id;
}
