#include "shim/stacks/call_frame.h"

#include "tracer/api/api.h"
#include "tracer/write/peek.h"

#include <dwarf.h>

enum { FRAME_POINTER = 6, STACK_POINTER = 7, RETURN_ADDRESS = 16, MOST_REMEMBERED = 8 };

struct reader {
    uintptr_t at;
    bool has_failed;
    struct peek_window window;
};

static int64_t read_integer(struct reader *reader, size_t size, bool is_signed) {
    uint64_t bytes = 0;
    reader->has_failed |= !peek_through(&reader->window, reader->at, &bytes, size);
    reader->at += size;
    return api_read_integer(&bytes, size, is_signed);
}

static int64_t read_leb128(struct reader *reader, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63;) {
        uint64_t byte = (uint64_t)read_integer(reader, 1, false);
        value |= (byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return (int64_t)(is_signed && byte & 0x40 ? value | UINT64_MAX << shift : value);
    }
    reader->has_failed = true;
    return 0;
}

// Returns the FDE of the last function that begins at or below the address, or zero.
static uintptr_t find_entry(struct reader *reader, uintptr_t index, uintptr_t address,
                            uintptr_t *function) {
    // The version and the encodings, as every linker writes them.
    const int64_t usual = 1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | DW_EH_PE_udata4 << 16 |
                          (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24;
    uintptr_t entry = 0;
    reader->at = index;
    if (read_integer(reader, 4, false) != usual)
        return 0;
    reader->at += 4;
    size_t high = (size_t)read_integer(reader, 4, false);
    uintptr_t table = reader->at;
    for (size_t low = 0; low < high && !reader->has_failed;) {
        size_t middle = (low + high) / 2;
        reader->at = table + 8 * middle;
        uintptr_t start = index + (uintptr_t)read_integer(reader, 4, true);
        if (start > address) {
            high = middle;
        } else {
            low = middle + 1;
            *function = start;
            entry = index + (uintptr_t)read_integer(reader, 4, true);
        }
    }
    return entry;
}

struct machine {
    uintptr_t location, wanted;
    int64_t code_unit, data_unit;
    union frame_rule rule, remembered[MOST_REMEMBERED];
    size_t depth;
    bool is_outermost;
};

static void set_base(struct machine *machine, int64_t number) {
    machine->rule.base = number == STACK_POINTER   ? CFA_STACK_POINTER
                         : number == FRAME_POINTER ? CFA_FRAME_POINTER
                                                   : CFA_NONE;
}

static void set_saved(struct machine *machine, int64_t number, int64_t units) {
    if (number == FRAME_POINTER)
        machine->rule.frame_pointer_at = (int16_t)(units * machine->data_unit);
}

// Only the one expression that compilers write for a function with calls in it.
static void read_cfa_expression(struct machine *machine, struct reader *reader) {
    uintptr_t size = (uintptr_t)read_leb128(reader, false);
    uintptr_t end = reader->at + size;
    machine->rule.base = CFA_NONE;
    if (read_integer(reader, 1, false) == DW_OP_breg0 + FRAME_POINTER) {
        machine->rule.offset = (int32_t)read_leb128(reader, true);
        if (read_integer(reader, 1, false) == DW_OP_deref && reader->at == end)
            machine->rule.base = CFA_STORED;
    }
    reader->has_failed |= end < reader->at - 1;
    reader->at = end;
}

static void run_instruction(struct machine *machine, struct reader *reader) {
    enum { OPERAND_BITS = 0x3f };
    int code = (int)read_integer(reader, 1, false);
    int64_t number = code & OPERAND_BITS;
    switch (code > OPERAND_BITS ? code & ~OPERAND_BITS : code) {
    case DW_CFA_nop:
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        number = read_integer(reader, (size_t)1 << (code - DW_CFA_advance_loc1), false);
        // fall through
    case DW_CFA_advance_loc:
        machine->location += (uintptr_t)(number * machine->code_unit);
        break;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        number = read_leb128(reader, false);
        // fall through
    case DW_CFA_offset:
        set_saved(machine, number, read_leb128(reader, code == DW_CFA_offset_extended_sf));
        break;
    case DW_CFA_restore_extended:
    case DW_CFA_same_value:
        number = read_leb128(reader, false);
        // fall through
    case DW_CFA_restore:
        set_saved(machine, number, 0);
        break;
    case DW_CFA_undefined:
        machine->is_outermost |= read_leb128(reader, false) == RETURN_ADDRESS;
        break;
    case DW_CFA_remember_state:
        reader->has_failed |= machine->depth == MOST_REMEMBERED;
        machine->remembered[machine->depth++ % MOST_REMEMBERED] = machine->rule;
        break;
    case DW_CFA_restore_state:
        reader->has_failed |= machine->depth == 0;
        machine->rule = machine->remembered[--machine->depth % MOST_REMEMBERED];
        break;
    case DW_CFA_def_cfa:
        set_base(machine, read_leb128(reader, false));
        // fall through
    case DW_CFA_def_cfa_offset:
        machine->rule.offset = (int32_t)read_leb128(reader, false);
        break;
    case DW_CFA_def_cfa_register:
        set_base(machine, read_leb128(reader, false));
        break;
    case DW_CFA_def_cfa_expression:
        read_cfa_expression(machine, reader);
        break;
    case DW_CFA_expression:
        read_leb128(reader, false);
        number = read_leb128(reader, false);
        reader->at += (uintptr_t)number;
        break;
    case DW_CFA_GNU_args_size:
        read_leb128(reader, false);
        break;
    default:
        reader->has_failed = true;
    }
}

static void run(struct machine *machine, struct reader *reader, uintptr_t end) {
    while (reader->at < end && machine->location <= machine->wanted && !reader->has_failed)
        run_instruction(machine, reader);
}

static void skip_augmentation(struct reader *reader) {
    uintptr_t size = (uintptr_t)read_leb128(reader, false);
    reader->at += size;
}

// Runs the CIE, which has what the functions of a file share.
static void run_common_part(struct machine *machine, struct reader *reader, uintptr_t start) {
    enum { ID_AND_VERSION_BYTES = 5 };
    reader->at = start;
    uintptr_t end = start + 4 + (uintptr_t)read_integer(reader, 4, false);
    reader->at += ID_AND_VERSION_BYTES;
    reader->has_failed |= read_integer(reader, 1, false) != 'z';
    for (int64_t letter; (letter = read_integer(reader, 1, false));)
        machine->is_outermost |= letter == 'S'; // a signal's frame
    machine->code_unit = read_leb128(reader, false);
    machine->data_unit = read_leb128(reader, true);
    reader->has_failed |= read_leb128(reader, false) != RETURN_ADDRESS;
    skip_augmentation(reader);
    run(machine, reader, end);
}

union frame_rule call_frame_rule(uintptr_t index, uintptr_t address) {
    static const union frame_rule none;
    struct reader reader = {0};
    struct machine machine = {.wanted = address - 1};
    reader.at = find_entry(&reader, index, machine.wanted, &machine.location);
    if (!reader.at)
        return none;
    uintptr_t entry = reader.at;
    uintptr_t end = entry + 4 + (uintptr_t)read_integer(&reader, 4, false);
    uintptr_t common = entry + 4 - (uintptr_t)read_integer(&reader, 4, false);
    // The large code model has wider addresses.
    size_t width =
        read_integer(&reader, 8, true) == (int64_t)(machine.location - entry - 8) ? 8 : 4;
    reader.at = entry + 8 + width;
    if (machine.wanted - machine.location >= (uintptr_t)read_integer(&reader, width, false))
        return none;
    skip_augmentation(&reader);
    uintptr_t instructions = reader.at;
    run_common_part(&machine, &reader, common);
    reader.at = instructions;
    run(&machine, &reader, end);
    return reader.has_failed || machine.is_outermost ? none : machine.rule;
}
