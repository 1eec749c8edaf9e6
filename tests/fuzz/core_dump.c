// The input is a GPU core dump.

#include "analyzers/machine/core_dump.h"
#include "analyzers/text/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static char here[] = ".";
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    struct trace trace = {.path = here, .problems = problems, .known_problems = known};
    struct process process = {.trace = &trace, .host = "host", .pid = 1};
    struct core_dump dump;
    g_file_set_contents_full("host-1.core", (const char *)bytes, (gssize)size, 0, 0600, NULL);
    if (core_dump_read(&process, &dump))
        text_format("%s %s %s", dump.kernel, dump.what, dump.file ? dump.file : "");
    text_release();
    return 0;
}
