// Records the exception that ends a Python program: its type, where it was raised, and what its
// message is about. That tells a failure that broke the run from one that the program had handled
// before it died of something else. No Python code is run for it.

#include "shim/process.h"
#include "shim/program_libc.h"
#include "shim/python.h"
#include "tracer/record/privacy.h"

#include <string.h>

// These are the same in every version.
struct traceback {
    char head[16];
    const struct traceback *next;
    void *frame;
    int offset;
};
enum { OBJECT_TYPE = 1, TYPE_NAME = 3, EXCEPTION_ARGUMENTS = 3 }; // in words

enum { MAX_CHAIN = 8 };

static const char *const gpu_words[] = {"cuda",   "gpu",      "cublas",   "cudnn", "cufft",
                                        "curand", "cusolver", "cusparse", "nccl",  "nvrtc",
                                        "nvidia", "jitlink",  "ptx",      NULL};
static const char *const memory_words[] = {"out of memory", "outofmemory", "resource_exhausted",
                                           "resourceexhausted", NULL};

static void *call(const char *name, const void *argument) {
    return ((void *(*)(const void *))python_symbol(name))(argument);
}

// Returns a reference that is borrowed from the exception.
static void *borrow(const char *getter, const void *object) {
    void *result = call(getter, object);
    call("Py_DecRef", result);
    return result;
}

static uint64_t record_traceback(const void *exception) {
    struct python_frame frames[MAX_PYTHON_FRAMES];
    const struct traceback *first = borrow("PyException_GetTraceback", exception);
    size_t depth = 0;
    for (const struct traceback *entry = first; entry; entry = entry->next)
        depth++;
    size_t count = depth < MAX_PYTHON_FRAMES ? depth : MAX_PYTHON_FRAMES;
    for (const struct traceback *entry = first; entry; entry = entry->next)
        if (--depth < count)
            frames[depth] =
                (struct python_frame){borrow("PyFrame_GetCode", entry->frame), entry->offset};
    return stack_record_frames(frames, count, NULL, 0);
}

static unsigned topics_of(const char *text) {
    return (contains_word(text, strlen(text), gpu_words) ? TOPIC_GPU : 0U) |
           (contains_word(text, strlen(text), memory_words) ? TOPIC_GPU | TOPIC_OUT_OF_MEMORY
                                                            : 0U) |
           (mentions_loader_error(text) ? TOPIC_LOADER_ERROR : 0U);
}

static void record_exception(const void *const *exception) {
    static char message[8192]; // The interpreter's lock is held.
    void *(*item)(const void *, ptrdiff_t) = python_symbol("PyTuple_GetItem");
    ptrdiff_t (*size)(const void *) = python_symbol("PyTuple_Size");
    for (int i = 0; exception && i < MAX_CHAIN; i++) {
        const char *type = ((const char *const *)exception[OBJECT_TYPE])[TYPE_NAME];
        const void *arguments = exception[EXCEPTION_ARGUMENTS];
        unsigned topics = topics_of(type);
        for (ptrdiff_t at = 0; arguments && at < size(arguments); at++) {
            python_copy_text(item(arguments, at), message, sizeof message);
            topics |= topics_of(message);
        }
        CATALOG(EVENT_EXCEPTION, NUMBERS(record_traceback(exception), topics), TEXTS(type));
        const void *const *cause = borrow("PyException_GetCause", exception);
        exception = cause ? cause : borrow("PyException_GetContext", exception);
    }
}

static void record_last_exception(void) {
    enum { IS_EXCEPTION_FLAG = 1 << 30 };
    const void *const *value = call("PySys_GetObject", "last_value");
    if (value && (uintptr_t)call("PyType_GetFlags", value[OBJECT_TYPE]) & IS_EXCEPTION_FLAG)
        record_exception(value);
}

static int audit(const char *event, void *arguments, void *unused) {
    (void)arguments;
    (void)unused;
    if (strcmp(event, "sys.excepthook") == 0 && python_is_running())
        record_last_exception();
    return 0;
}

// Runs in the main thread, with the lock. If the exception went straight to the top, that is
// during shutdown, when it has been printed already.
static int begin_watching(void *unused) {
    (void)unused;
    int (*add_hook)(void *, void *) = python_symbol("PySys_AddAuditHook");
    if (!python_is_running())
        return 0;
    record_last_exception();
    if (add_hook(audit, NULL) != 0)
        call("PyErr_Clear", NULL);
    return 0;
}

void python_watch_exceptions(void) {
    static bool is_watching;
    if (is_watching || !python_is_running() ||
        __atomic_exchange_n(&is_watching, true, __ATOMIC_RELAXED))
        return;
    int (*add_pending_call)(int (*)(void *), void *) = python_symbol("Py_AddPendingCall");
    add_pending_call(begin_watching, NULL);
}
