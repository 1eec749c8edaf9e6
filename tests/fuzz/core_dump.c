// The input is a GPU core dump.

#include "analyzers/machine/core_dump.h"
#include "analyzers/text/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static char here[] = ".";
    struct trace trace = {.path = here};
    struct process process = {.trace = &trace, .host = "host", .pid = 1};
    struct core_dump dump;
    g_file_set_contents_full("host-1.core", (const char *)bytes, (gssize)size, 0, 0600, NULL);
    if (core_dump_read(&process, &dump))
        text_format("%s %s %s", dump.kernel, dump.what, dump.file ? dump.file : "");
    text_release();
    return 0;
}
