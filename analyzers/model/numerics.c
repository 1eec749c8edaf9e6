#include "analyzers/model/numerics.h"

// What each operand's scans found, as offsets that are past its end if there was nothing.
static bool read_scans(const struct call *call, const struct operand *operand, uint64_t *before,
                       uint64_t *after) {
    struct event note;
    for (const uint8_t *at = NULL; call_next_note(call, NOTE_NON_FINITE, &at, &note);) {
        struct note_non_finite scans = read_note_non_finite(&note);
        if (scans.address != operand->address)
            continue;
        *before = scans.before[operand->format - FORMAT_HALF];
        *after = scans.after[operand->format - FORMAT_HALF];
        return true;
    }
    return false;
}

static unsigned count_at(const struct operand *operands, unsigned count, uint64_t address) {
    unsigned found = 0;
    for (unsigned i = 0; i < count; i++)
        found += operands[i].address == address;
    return found;
}

// A buffer that no contract describes, such as a bias, may have brought it in.
static bool may_come_from_elsewhere(const struct call *call, const struct operand *operands,
                                    unsigned count, const struct operand *output) {
    struct event note;
    for (const uint8_t *at = NULL; call_next_note(call, NOTE_NON_FINITE, &at, &note);)
        if (!count_at(operands, count, read_note_non_finite(&note).address) &&
            read_note_non_finite(&note).before[output->format - FORMAT_HALF] < output->bytes)
            return true;
    return false;
}

bool call_made_non_finite(const struct objects *objects, const struct call *call,
                          struct non_finite *found) {
    struct operand operands[MAX_OPERANDS];
    unsigned count = call_operands(objects, call, operands);
    const struct operand *made = NULL;
    for (const struct operand *operand = operands; operand < operands + count; operand++) {
        uint64_t before;
        uint64_t after;
        if (!is_floating(operand->format) || operand->may_be_on_host)
            continue;
        if (!read_scans(call, operand, &before, &after))
            return false;
        // A NaN that has stayed where it was has not been overwritten.
        bool was_read =
            before == after || operand->is_read || count_at(operands, count, operand->address) > 1;
        if (before < operand->bytes && was_read)
            return false;
        if (after < operand->bytes && operand->is_written && !made) {
            made = operand;
            *found = (struct non_finite){.operand = made->name,
                                         .element = after / format_bytes(made->format),
                                         .format = made->format};
        }
    }
    return made && !may_come_from_elsewhere(call, operands, count, made);
}
