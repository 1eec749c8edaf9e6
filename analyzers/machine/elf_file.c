#include "analyzers/machine/elf_file.h"

#include "analyzers/machine/processor.h"
#include "analyzers/text/text.h"
#include "tracer/read/resources.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { VERSION_INDEX_MASK = 0x7fff };

bool elf_file_open(struct elf_file *file, const char *path) {
    struct stat status;
    *file = (struct elf_file){open_for_reading(path), NULL};
    if (file->descriptor < 0)
        return false;
    if (fstat(file->descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(file->descriptor);
        errno = EISDIR;
        return false;
    }
    elf_version(EV_CURRENT);
    errno = 0;
    file->elf = elf_begin(file->descriptor, ELF_C_READ_MMAP, NULL);
    if (!file->elf)
        exit_if_exhausted("a library");
    if (elf_kind(file->elf) != ELF_K_ELF)
        g_clear_pointer(&file->elf, elf_end);
    return true;
}

void elf_file_close(struct elf_file *file) {
    elf_end(file->elf);
    close(file->descriptor);
}

static const char *processor_name(unsigned machine) {
    return machine == EM_X86_64    ? "x86-64"
           : machine == EM_AARCH64 ? "AArch64"
           : machine == EM_PPC64   ? "POWER"
                                   : "another processor";
}

static char *contents_problem(const struct elf_file *file) {
    off_t size = lseek(file->descriptor, 0, SEEK_END);
    Elf64_Ehdr header = {0};
    if (size == 0)
        return g_strdup("is empty");
    if (pread(file->descriptor, &header, sizeof header, 0) < 0 ||
        memcmp(&header, ELFMAG, SELFMAG) != 0)
        return g_strdup_printf(
            "is not a library: its %s are %s", text_plural((uint64_t)size, "byte"),
            memcmp(&header, "version https://git-lfs", 23) == 0 ? "a Git LFS pointer"
                                                                : "not in ELF format");
    if (size >= (off_t)sizeof header && header.e_ident[EI_CLASS] != ELFCLASS64)
        return g_strdup("is 32-bit, and the program is 64-bit");
    if (size >= (off_t)sizeof header && header.e_machine != PROCESSOR)
        return g_strdup_printf("is built for %s, and this machine is %s",
                               processor_name(header.e_machine), processor_name(PROCESSOR));
    uint64_t needed = MAX(sizeof header, header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
    GElf_Phdr segment;
    for (int i = 0; i < header.e_phnum && gelf_getphdr(file->elf, i, &segment); i++)
        needed = MAX(needed, segment.p_offset + segment.p_filesz);
    if (needed > (uint64_t)size)
        return g_strdup_printf("is truncated: it has %s bytes and needs at least %s",
                               text_count(size), text_count(needed));
    return NULL;
}

char *elf_file_problem(const char *path) {
    struct elf_file file;
    if (!elf_file_open(&file, path)) {
        int error = errno;
        g_autofree char *target = g_file_read_link(path, NULL);
        return target && error == ENOENT
                   ? g_strdup_printf("is a link to %s, which does not exist", target)
                   : g_strdup_printf("cannot be read: %s", strerror(error));
    }
    char *problem = contents_problem(&file);
    elf_file_close(&file);
    return problem;
}

static Elf_Data *section_data(const struct elf_file *file, uint32_t type, GElf_Shdr *header) {
    for (Elf_Scn *section = NULL; file->elf && (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return elf_getdata(section, NULL);
    return NULL;
}

// What each version index stands for, in the `version` and `provider` of a symbol.
static void read_versions(const struct elf_file *file, struct elf_symbol *versions) {
    GElf_Shdr header;
    Elf_Data *data = section_data(file, SHT_GNU_verneed, &header);
    GElf_Verneed need = {.vn_next = 1};
    for (size_t at = 0; data && need.vn_next && gelf_getverneed(data, (int)at, &need);
         at += need.vn_next) {
        GElf_Vernaux entry = {.vna_next = 1};
        for (size_t next = at + need.vn_aux;
             entry.vna_next && gelf_getvernaux(data, (int)next, &entry); next += entry.vna_next)
            versions[entry.vna_other & VERSION_INDEX_MASK] = (struct elf_symbol){
                .version = elf_strptr(file->elf, header.sh_link, entry.vna_name),
                .provider = elf_strptr(file->elf, header.sh_link, need.vn_file)};
    }
    data = section_data(file, SHT_GNU_verdef, &header);
    GElf_Verdef definition = {.vd_next = 1};
    GElf_Verdaux name;
    for (size_t at = 0; data && definition.vd_next && gelf_getverdef(data, (int)at, &definition);
         at += definition.vd_next)
        if (!(definition.vd_flags & VER_FLG_BASE) &&
            gelf_getverdaux(data, (int)(at + definition.vd_aux), &name))
            versions[definition.vd_ndx & VERSION_INDEX_MASK].version =
                elf_strptr(file->elf, header.sh_link, name.vda_name);
}

GArray *elf_file_symbols(const struct elf_file *file) {
    GArray *symbols = g_array_new(FALSE, FALSE, sizeof(struct elf_symbol));
    struct elf_symbol *versions = g_new0(struct elf_symbol, VERSION_INDEX_MASK + 1);
    GElf_Shdr header;
    read_versions(file, versions);
    Elf_Data *indexes = section_data(file, SHT_GNU_versym, &header);
    Elf_Data *table = section_data(file, SHT_DYNSYM, &header);
    GElf_Sym entry;
    for (int i = 1; table && gelf_getsym(table, i, &entry); i++) {
        GElf_Versym index = 0;
        if (indexes)
            gelf_getversym(indexes, i, &index);
        struct elf_symbol symbol = versions[index & VERSION_INDEX_MASK];
        symbol.name = elf_strptr(file->elf, header.sh_link, entry.st_name);
        symbol.is_defined = entry.st_shndx != SHN_UNDEF;
        symbol.is_weak = GELF_ST_BIND(entry.st_info) == STB_WEAK;
        if (symbol.name && *symbol.name)
            g_array_append_val(symbols, symbol);
    }
    g_free(versions);
    return symbols;
}

GPtrArray *elf_file_dynamic(const struct elf_file *file, int64_t tag) {
    GPtrArray *texts = g_ptr_array_new();
    GElf_Shdr header;
    Elf_Data *data = section_data(file, SHT_DYNAMIC, &header);
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
        char *text =
            entry.d_tag == tag ? elf_strptr(file->elf, header.sh_link, entry.d_un.d_val) : NULL;
        if (text)
            g_ptr_array_add(texts, text);
    }
    return texts;
}

bool elf_file_is_program(const struct elf_file *file) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    return false;
}

static bool read_section(const void *source, uint64_t position, void *bytes, size_t size) {
    const Elf_Data *data = source;
    if (!data->d_buf || position > data->d_size || size > data->d_size - position)
        return false;
    memcpy(bytes, (const char *)data->d_buf + position, size);
    return true;
}

// NULL unless the section has that name.
static const Elf_Data *data_if_named(const struct elf_file *file, Elf_Scn *section,
                                     const char *name) {
    size_t names;
    GElf_Shdr header;
    return elf_getshdrstrndx(file->elf, &names) == 0 && gelf_getshdr(section, &header) &&
                   g_strcmp0(elf_strptr(file->elf, names, header.sh_name), name) == 0
               ? elf_rawdata(section, NULL)
               : NULL;
}

bool elf_file_has_text(const struct elf_file *file, const char *text) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf_Data *data = data_if_named(file, section, ".rodata");
        if (data && data->d_buf && memmem(data->d_buf, data->d_size, text, strlen(text) + 1))
            return true;
    }
    return false;
}

void elf_file_device_code(const struct elf_file *file,
                          void (*found)(const struct code_targets *targets, void *argument),
                          void *argument) {
    enum { ALIGNMENT = 8 };
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf_Data *data = data_if_named(file, section, ".nv_fatbin");
        for (uint64_t at = 0, word; data && read_section(data, at, &word, sizeof word);) {
            struct code_targets targets = {0};
            uint64_t end =
                word ? device_code_read(read_section, data, at, &targets) : at + ALIGNMENT;
            if (end <= at || end > data->d_size)
                break;
            if (targets.count)
                found(&targets, argument);
            at = (end + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        }
    }
}
