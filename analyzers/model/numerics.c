#include "analyzers/model/numerics.h"

// What each operand's scans found, as offsets that are past its end if there was nothing.
static bool read_scans(const struct call *call, const struct operand *operand, uint64_t *before,
                       uint64_t *after) {
    struct event note;
    for (const uint8_t *at = NULL; call_next_note(call, NOTE_NON_FINITE, &at, &note);) {
        if (event_number(&note, 0) != operand->address ||
            note.number_count <= (size_t)2 * FLOAT_FORMATS)
            continue;
        *before = event_number(&note, operand->format);
        *after = event_number(&note, FLOAT_FORMATS + operand->format);
        return true;
    }
    return false;
}

// With a `beta` of zero, and in a backend graph, what an output held before does not matter.
static bool overwrites_outputs(const struct objects *objects, const struct call *call) {
    struct pointee beta;
    int param = call_find_param(call, "beta");
    if (param < 0 || !call_pointee(call, (unsigned)param, 0, &beta) || !beta.bytes)
        return call_has_clause(call, CLAUSE_BACKEND);
    size_t size = beta.type->kind == TYPE_SCALAR ? objects_factor_bytes(objects, call) : beta.size;
    return size && size <= MIN(beta.size, sizeof(uint64_t)) &&
           api_read_integer(beta.bytes, size, false) == 0;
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
        if (!count_at(operands, count, event_number(&note, 0)) &&
            event_number(&note, output->format) < output->bytes)
            return true;
    return false;
}

// Which operands are outputs is not described. But only an output's first NaN can move.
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
        bool was_read = before == after || !overwrites_outputs(objects, call) ||
                        count_at(operands, count, operand->address) > 1;
        if (before < operand->bytes && was_read)
            return false;
        if (after < operand->bytes && !made) {
            made = operand;
            *found = (struct non_finite){.operand = made->name,
                                         .element = after / format_bytes(made->format),
                                         .format = made->format};
        }
    }
    return made && !may_come_from_elsewhere(call, operands, count, made);
}
