// Reads a trace as each command does. The input is, between marks: a file of blocks, the launcher's
// JSON, the used parts of a ring, and changes to the API description.

#include "analyzers/compact/compact.h"
#include "analyzers/output/calls.h"
#include "analyzers/output/export/perfetto.h"
#include "analyzers/output/findings.h"
#include "analyzers/output/report/report.h"
#include "analyzers/output/views.h"
#include "analyzers/replay/source.h"
#include "analyzers/rules/rules.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARK "<<part>>"
#define STEM "trace/host-1-0"

static struct span changes;

struct description *__real_description_load(const char *path);
void __real_description_free(struct description *description);

static void write_file(const char *path, const void *bytes, size_t size) {
    g_file_set_contents_full(path, bytes, (gssize)size, 0, 0600, NULL);
}

static struct description *usual;

// Checking a description takes longer than all the rest, so the usual one is loaded once.
struct description *__wrap_description_load(const char *path) {
    if (usual && changes.size < sizeof(uint32_t))
        return usual;
    g_autofree uint8_t *api = g_memdup2(api_built_in, api_built_in->size);
    for (size_t at = 0; at + sizeof(uint32_t) <= changes.size; at += sizeof(uint32_t))
        api[(uint64_t)api_read_integer(changes.bytes + at, 3, false) % api_built_in->size] =
            changes.bytes[at + 3];
    write_file(path = "api", api, api_built_in->size);
    struct description *loaded = __real_description_load(path);
    return changes.size < sizeof(uint32_t) ? usual = loaded : loaded;
}

void __wrap_description_free(struct description *description) {
    if (description != usual)
        __real_description_free(description);
}

static struct span take(struct span *input, size_t size, size_t skip) {
    struct span part = {input->bytes, MIN(size, input->size)};
    size_t used = MIN(part.size + skip, input->size);
    *input = (struct span){input->bytes + used, input->size - used};
    return part;
}

static struct span take_part(struct span *input) {
    const uint8_t *mark = memmem(input->bytes, input->size, MARK, strlen(MARK));
    return take(input, mark ? (size_t)(mark - input->bytes) : input->size, strlen(MARK));
}

static void write_ring(struct span ring) {
    const off_t slot = PAGE_BYTES + sizeof(struct ring_slot);
    const struct {
        off_t offset;
        size_t size;
    } parts[] = {{0, sizeof(struct ring_header)},
                 {slot, offsetof(struct ring_slot, unused)},
                 {slot + (off_t)offsetof(struct ring_slot, chunks), CHUNK_BYTES}};
    int file = ring.size ? open(STEM RING_SUFFIX, O_WRONLY | O_CREAT, 0600) : -1;
    if (file < 0 || ftruncate(file, slot + (off_t)sizeof(struct ring_slot)) != 0)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        struct span part = take(&ring, parts[i].size, 0);
        if (pwrite(file, part.bytes, part.size, parts[i].offset) < 0)
            abort();
    }
    close(file);
}

static void print_all(struct trace *trace) {
    g_autoptr(GHashTable) timelines = NULL;
    struct model *model = model_with_timelines(trace, &timelines);
    g_autoptr(GPtrArray) findings = diagnose(model);
    findings_print(stdout, findings, false);
    findings_print_json(stdout, findings, trace);
    json_auto_t *memory = memory_at_peaks(model);
    json_auto_t *summary = summary_gather(trace);
    json_auto_t *libraries = libraries_gather(trace);
    json_auto_t *diff = diff_gather(model, model);
    diff_print(diff);
    report_html(stdout, model, timelines, findings);
    report_markdown(stdout, model, findings);
    perfetto_write(stdout, model, findings);
    memory_print(memory, model, timelines);
    summary_print(summary);
    libraries_print(libraries);
    model_free(model);
    for (int is_json = 0; is_json < 2; is_json++) {
        struct call_filter filter = {.is_json = is_json, .with_stacks = true};
        struct printer *printer = printer_new(&filter, stdout);
        printer_print(printer, trace);
        printer_free(printer);
    }
    struct plan *plan = plan_make(trace, 0, 0, &(const char *){NULL});
    if (plan) {
        g_autoptr(GByteArray) data = g_byte_array_new();
        g_free(plan_source(plan, "bug.c", data));
        plan_free(plan);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct span input = {bytes, size};
    struct span blocks = take_part(&input);
    struct span launch = take_part(&input);
    mkdir("trace", 0700);
    unlink(STEM RING_SUFFIX);
    unlink(STEM KEPT_SUFFIX);
    write_file("trace/" RUN_FILE, "cutrace 1 x", strlen("cutrace 1 x"));
    write_file(STEM PACK_SUFFIX, blocks.bytes, blocks.size);
    write_file(STEM LAUNCHER_SUFFIX, launch.bytes, launch.size);
    write_ring(take_part(&input));
    changes = input;
    struct trace *trace = trace_open("trace", &(char *){NULL});
    g_autoptr(GPtrArray) no_packs = g_ptr_array_new();
    print_all(trace);
    FOR_EACH (const struct process, process, trace->processes)
        compact_process(process, INT64_MAX, no_packs, UINT64_MAX);
    trace_close(trace);
    text_release();
    return 0;
}
