// A dump is an ELF file whose sections are tables. Each table's sh_link and sh_info name the row
// that it belongs to: lanes to a warp, warps to a block, blocks to a multiprocessor. Rows only ever
// grow at the end.

#include "analyzers/machine/core_dump.h"

#include "analyzers/machine/elf_file.h"
#include "analyzers/text/text.h"

#include <elfutils/libdw.h>

#define RELOCATED_IMAGE (SHT_LOUSER + 7U)
#define BACKTRACE (SHT_LOUSER + 8U)
#define MULTIPROCESSORS (SHT_LOUSER + 11U)
#define GRIDS (SHT_LOUSER + 12U)
#define LANES (SHT_LOUSER + 15U)

enum { MAX_ADDRESSES = 16 };

struct lane {
    uint64_t address, offset;
    uint32_t number, thread[3], exception;
};

struct warp {
    uint64_t error_address;
    uint32_t number, valid_lanes, active_lanes, is_broken, has_error_address;
};

struct block {
    uint64_t grid;
    uint32_t index[3];
};

struct grid {
    uint64_t id, context, function, entry;
};

struct multiprocessor {
    uint32_t number, unused, exception, has_error_address;
    uint64_t error_address;
};

struct return_frame {
    uint64_t offset, address;
};

// Where the fault was: the kernel's entry, and addresses from the innermost outwards.
struct site {
    uint32_t exception;
    uint64_t entry;
    uint64_t addresses[MAX_ADDRESSES];
    size_t address_count;
};

static bool read_row(Elf_Scn *section, size_t index, void *row, size_t size, GElf_Shdr *header) {
    const Elf_Data *data =
        section && gelf_getshdr(section, header) ? elf_rawdata(section, NULL) : NULL;
    if (!data || !data->d_buf || header->sh_entsize < size ||
        index >= data->d_size / header->sh_entsize)
        return false;
    memcpy(row, (const char *)data->d_buf + index * header->sh_entsize, size);
    return true;
}

static Elf_Scn *next_table(Elf *elf, Elf_Scn *section, uint32_t type) {
    GElf_Shdr header;
    while ((section = elf_nextscn(elf, section)) &&
           !(gelf_getshdr(section, &header) && header.sh_type == type))
        ;
    return section;
}

static void add_address(struct site *site, uint64_t address) {
    if (site->address_count < MAX_ADDRESSES)
        site->addresses[site->address_count++] = address;
}

static void follow_lane(Elf *elf, Elf_Scn *lanes, size_t index, struct site *site,
                        struct core_dump *dump) {
    struct lane lane;
    struct warp warp;
    struct block block;
    struct grid grid;
    struct return_frame frame;
    GElf_Shdr header;
    if (!read_row(lanes, index, &lane, sizeof lane, &header) ||
        !read_row(elf_getscn(elf, header.sh_link), header.sh_info, &warp, sizeof warp, &header) ||
        !read_row(elf_getscn(elf, header.sh_link), header.sh_info, &block, sizeof block, &header))
        return;
    // Most faults are marked on every lane of the warp, and only those that ran can have made one.
    if (warp.active_lanes && !(warp.active_lanes >> lane.number % 32 & 1))
        return;
    site->exception = lane.exception;
    dump->threads = __builtin_popcount(warp.active_lanes ? warp.active_lanes : warp.valid_lanes);
    memcpy(dump->thread, lane.thread, sizeof dump->thread);
    memcpy(dump->block, block.index, sizeof dump->block);
    add_address(site, warp.has_error_address ? warp.error_address : lane.address);
    for (Elf_Scn *table = NULL; (table = next_table(elf, table, BACKTRACE));)
        for (size_t i = 0; read_row(table, i, &frame, sizeof frame, &header) &&
                           header.sh_link == elf_ndxscn(lanes) && header.sh_info == index;
             i++)
            add_address(site, frame.address - 1);
    for (Elf_Scn *table = NULL; (table = next_table(elf, table, GRIDS));)
        for (size_t i = 0; read_row(table, i, &grid, sizeof grid, &header); i++)
            if (grid.id == block.grid)
                site->entry = grid.entry;
}

static void find_site(Elf *elf, struct site *site, struct core_dump *dump) {
    GElf_Shdr header;
    struct lane lane;
    struct multiprocessor multiprocessor;
    for (Elf_Scn *table = NULL; !site->exception && (table = next_table(elf, table, LANES));)
        for (size_t i = 0; !site->exception && read_row(table, i, &lane, sizeof lane, &header); i++)
            if (lane.exception)
                follow_lane(elf, table, i, site, dump);
    // The warp may have exited before the fault was reported.
    for (Elf_Scn *table = NULL;
         !site->exception && (table = next_table(elf, table, MULTIPROCESSORS));) {
        for (size_t i = 0; !site->exception &&
                           read_row(table, i, &multiprocessor, sizeof multiprocessor, &header);
             i++) {
            if (multiprocessor.exception && multiprocessor.has_error_address) {
                site->exception = multiprocessor.exception;
                add_address(site, multiprocessor.error_address);
            }
        }
    }
}

// The largest function around the address, since a kernel's helpers lie inside it.
static const char *function_at(Elf *image, uint64_t address) {
    GElf_Shdr header;
    GElf_Sym symbol;
    const char *name = NULL;
    uint64_t size = 0;
    Elf_Scn *table = next_table(image, NULL, SHT_SYMTAB);
    Elf_Data *data = table && gelf_getshdr(table, &header) ? elf_getdata(table, NULL) : NULL;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
            address - symbol.st_value < symbol.st_size && symbol.st_size > size) {
            name = elf_strptr(image, header.sh_link, symbol.st_name);
            size = symbol.st_size;
        }
    }
    return name;
}

// Code built with -lineinfo has line tables and no compilation units, so they are read directly.
static void find_line(Elf *image, uint64_t address, struct core_dump *dump) {
    Dwarf *dwarf = dwarf_begin_elf(image, DWARF_C_READ, NULL);
    Dwarf_CU *unit = NULL;
    Dwarf_Lines *lines;
    size_t count;
    for (Dwarf_Off at = 0;
         dwarf && dwarf_next_lines(dwarf, at, &at, &unit, NULL, NULL, &lines, &count) == 0;) {
        for (size_t i = 0; i + 1 < count; i++) {
            Dwarf_Line *row = dwarf_onesrcline(lines, i);
            Dwarf_Addr start;
            Dwarf_Addr end;
            bool is_end;
            const char *file = dwarf_linesrc(row, NULL, NULL);
            if (file && !dwarf_lineaddr(row, &start) &&
                !dwarf_lineaddr(dwarf_onesrcline(lines, i + 1), &end) &&
                !dwarf_lineendsequence(row, &is_end) && !is_end && address >= start &&
                address < end && !dwarf_lineno(row, &dump->line))
                dump->file = text_format("%s", file);
        }
    }
    dwarf_end(dwarf);
}

static void name_site(Elf *elf, const struct site *site, struct core_dump *dump) {
    for (Elf_Scn *section = NULL;
         !dump->kernel && (section = next_table(elf, section, RELOCATED_IMAGE));) {
        const Elf_Data *data = elf_rawdata(section, NULL);
        // libelf may write to an image, and wants it aligned.
        g_autofree char *copy = data && data->d_buf ? g_memdup2(data->d_buf, data->d_size) : NULL;
        Elf *image = copy ? elf_memory(copy, data->d_size) : NULL;
        const char *name =
            image ? function_at(image, site->entry ? site->entry : site->addresses[0]) : NULL;
        if (name)
            dump->kernel = text_format("%s", name);
        for (size_t i = 0; name && !dump->file && i < site->address_count; i++)
            find_line(image, site->addresses[i], dump);
        elf_end(image);
    }
}

// CUDBGException_t
static const char *exception_text(uint32_t exception) {
    switch (exception) {
    case 1:
    case 10:
    case 14:
        return "accessed an illegal address";
    case 2:
    case 3:
    case 9:
        return "overflowed its stack";
    case 4:
        return "ran an illegal instruction";
    case 5:
        return "accessed shared or local memory out of range";
    case 6:
    case 11:
        return "accessed a misaligned address";
    case 12:
        return "failed an assertion";
    default:
        return "faulted";
    }
}

bool core_dump_read(const struct process *process, struct core_dump *dump) {
    struct elf_file file;
    struct site site = {0};
    *dump = (struct core_dump){0};
    struct trace *trace = process->trace;
    const char *path = text_format("%s/%s-%d%s%s" CORE_SUFFIX, trace->path, process->host,
                                   process->pid, *trace->tag ? "-" : "", trace->tag);
    if (strchr(process->host, '/') || process->was_replaced || !elf_file_open(&file, path))
        return false;
    if (file.elf)
        find_site(file.elf, &site, dump);
    if (site.exception)
        name_site(file.elf, &site, dump);
    elf_file_close(&file);
    if (!dump->kernel)
        trace_add_problem(trace,
                          "process %d had a GPU fault, and its core dump %s is damaged, cut short "
                          "or names no kernel",
                          process->pid, base_name(path));
    dump->what = exception_text(site.exception);
    return dump->kernel != NULL;
}
