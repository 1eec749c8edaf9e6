#include "analyzers/machine/symbols.h"

#include "analyzers/machine/facts.h"
#include "tracer/read/resources.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <zlib.h>

static int compare_offsets(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool is_same_file(const struct library *a, const struct library *b) {
    return a && a->file_size == b->file_size && strcmp(a->path, b->path) == 0;
}

// The calls that return into this file, in any process: an offset inside each, in order.
static GArray *collect_offsets(const struct trace *trace, const struct library *wanted) {
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_number, NULL);
    GArray *offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    FOR_EACH (const struct process, process, trace->processes) {
        // It may have been loaded any number of times.
        uint64_t lowest = UINT64_MAX;
        uint64_t highest = 0;
        FOR_EACH (const struct library, library, process->libraries) {
            lowest = is_same_file(library, wanted) ? MIN(lowest, library->start) : lowest;
            highest = is_same_file(library, wanted) ? MAX(highest, library->end) : highest;
        }
        FOR_EACH_VALUE (const struct event, event, process->stacks) {
            struct event_stack stack = read_event_stack(event);
            for (size_t i = 0; i < stack.addresses_count; i++) {
                uint64_t address = stack.addresses[i];
                const struct library *library =
                    address >= lowest && address < highest
                        ? process_library_at(process, address, stack.time_ns)
                        : NULL;
                uint64_t offset = library ? address - 1 - library->bias : 0;
                if (is_same_file(library, wanted) && g_hash_table_add(seen, KEY(offset)))
                    g_array_append_val(offsets, offset);
            }
        }
    }
    g_array_sort(offsets, compare_offsets);
    return offsets;
}

// One pass over the symbols: libdw's own lookup makes one for every address.
static void name_offsets(Dwfl_Module *module, const GArray *offsets, const char **names) {
    const uint64_t *sorted = (const uint64_t *)offsets->data;
    for (int i = 0, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &start, NULL, NULL, NULL);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC)
            continue;
        size_t low = 0;
        for (size_t high = offsets->len; low < high;) {
            size_t middle = (low + high) / 2;
            if (sorted[middle] < start)
                low = middle + 1;
            else
                high = middle;
        }
        for (; low < offsets->len && sorted[low] - start < symbol.st_size; low++)
            names[low] = name;
    }
}

static void add_frame(json_t *frames, const char *function, const char *file, int line) {
    json_array_append_new(frames, json_pack("[ooi]", json_text(function ? function : ""),
                                            json_text(file ? file : ""), line));
}

static const char *inlined_name(Dwarf_Die *scope) {
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(scope, DW_AT_linkage_name, &attribute));
    return name ? name : dwarf_diename(scope);
}

static Dwarf_Word number_of(Dwarf_Die *scope, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(scope, name, &attribute), &number);
    return number;
}

// Compilers that write no .debug_aranges (clang) need a walk over the units.
static Dwarf_Die *unit_at(Dwfl_Module *module, uint64_t offset, Dwarf_Addr *bias) {
    Dwarf_Die *unit = dwfl_module_addrdie(module, offset, bias);
    if (unit && dwarf_haspc(unit, offset - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, offset - *bias) > 0)
            break;
    return unit;
}

static json_t *frames_at(Dwfl_Module *module, uint64_t offset, const char *symbol) {
    json_t *frames = json_array();
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = unit_at(module, offset, &bias);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, offset - bias) : NULL;
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int line = 0;
    Dwarf_Die *innermost = NULL;
    Dwarf_Die *scopes = NULL;
    Dwarf_Files *files;
    int count = 0;
    if (row && dwarf_lineno(row, &line) == 0 && dwarf_getsrcfiles(unit, &files, NULL) == 0 &&
        dwarf_getscopes(unit, offset - bias, &innermost) > 0)
        count = dwarf_getscopes_die(innermost, &scopes);
    for (int i = 0; i < count; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        add_frame(frames, inlined_name(&scopes[i]), file, line);
        file = dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL);
        line = (int)number_of(&scopes[i], DW_AT_call_line);
    }
    add_frame(frames, symbol, file, line);
    free(innermost);
    free(scopes);
    return frames;
}

static const char *offset_key(char key[20], uint64_t offset) {
    g_snprintf(key, 20, "%" PRIx64, offset);
    return key;
}

// Only beside the file. libdw's own search would ask a debuginfod server, and the system's debug
// files are large and compressed, and their lines help nobody.
static int find_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word crc, char **found) {
    (void)module, (void)user, (void)name, (void)base, (void)found;
    static const char *const folders[] = {".", ".debug"};
    g_autofree char *directory =
        path && link && !strchr(link, '/') ? g_path_get_dirname(path) : NULL;
    for (size_t i = 0; directory && i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *candidate = g_build_filename(directory, folders[i], link, NULL);
        g_autoptr(GMappedFile) file = g_file_test(candidate, G_FILE_TEST_IS_REGULAR)
                                          ? g_mapped_file_new(candidate, FALSE, NULL)
                                          : NULL;
        if (file && crc32_z(0, (const Bytef *)g_mapped_file_get_contents(file),
                            g_mapped_file_get_length(file)) == crc)
            return open(candidate, O_RDONLY | O_CLOEXEC);
    }
    return -1;
}

static json_t *resolve(const struct process *process, const void *question) {
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file,
                                             .section_address = dwfl_offline_section_address};
    const struct library *library = question;
    errno = 0;
    Dwfl *session = dwfl_begin(&callbacks);
    Dwfl_Module *module = dwfl_report_elf(session, "", library->path, -1, 0, true);
    if (!module)
        exit_if_exhausted("a library's symbols");
    dwfl_report_end(session, NULL, NULL);
    json_t *answers = json_object();
    g_autoptr(GArray) offsets = collect_offsets(process->trace, library);
    const char **names = g_new0(const char *, offsets->len + 1);
    if (module)
        name_offsets(module, offsets, names);
    for (unsigned i = 0; module && i < offsets->len; i++) {
        char key[20];
        uint64_t offset = g_array_index(offsets, uint64_t, i);
        json_object_set_new(answers, offset_key(key, offset), frames_at(module, offset, names[i]));
    }
    g_free(names);
    dwfl_end(session);
    return answers;
}

json_t *symbols_at(const struct process *process, const struct library *library, uint64_t address) {
    char key[20];
    return json_object_get(fact_of_file(process, library, "symbols", resolve),
                           offset_key(key, address - 1 - library->bias));
}

void symbols_resolve_all(const struct trace *trace) {
    FOR_EACH (const struct process, process, trace->processes) {
        g_autoptr(GHashTable) done = g_hash_table_new(hash_number, NULL);
        FOR_EACH_VALUE (const struct event, event, process->stacks) {
            struct event_stack stack = read_event_stack(event);
            for (size_t i = 0; i < stack.addresses_count; i++) {
                uint64_t address = stack.addresses[i];
                const struct library *library = process_library_at(process, address, stack.time_ns);
                if (library && g_hash_table_add(done, (void *)library))
                    symbols_at(process, library, address);
            }
        }
    }
}
