#include "analyzers/replay/knobs.h"

#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"

enum { MOST_ELEMENTS = 8, MOST_KNOBS = 400, BEST_ALIGNMENT = 256 };

// Such a parameter says how long another is, or what it means.
static bool describes_another(const struct plan *plan, const struct planned_call *planned,
                              unsigned param) {
    const struct api_function *function = planned->call->function;
    for (unsigned i = 0; i < function->pointee_count; i++) {
        const struct api_pointee *pointee = api_pointee(plan->api, function->first_pointee + i);
        if ((api_type(plan->api, pointee->type)->kind == TYPE_VARIANT &&
             pointee->selector == param) ||
            (pointee->length_kind == LENGTH_PARAM && pointee->length == param))
            return true;
    }
    return false;
}

// What a setter sets is better known by the attribute than by "buf".
static const char *attribute_of(const struct plan *plan, const struct planned_call *planned) {
    const struct clause *configures = call_clause(planned->call, CLAUSE_CONFIGURES);
    if (!configures || !configures->operands[1])
        return NULL;
    const struct argument *first = (const struct argument *)planned->arguments->data;
    for (const struct argument *each = first; each < first + planned->arguments->len; each++)
        if (each->type->kind == TYPE_ENUM && !each->is_pointer && each->values->len) {
            const struct api_member *member = api_find_member(
                plan->api, each->type, (int64_t)g_array_index(each->values, struct value, 0).bits);
            return member ? api_string(plan->api, member->name) : NULL;
        }
    return NULL;
}

static const char *name_of(const struct plan *plan, const struct planned_call *planned,
                           const struct argument *argument, unsigned element) {
    const char *name = argument->is_pointer && attribute_of(plan, planned)
                           ? attribute_of(plan, planned)
                           : api_string(plan->api, argument->param->name);
    if (argument->values->len > 1)
        name = text_format("%s[%u]", name, element);
    return planned == plan_target(plan)
               ? name
               : text_format("%s in %s (call %s)", name, planned->name,
                             text_call_id(planned->call->track, planned->call->number));
}

// Returns false if it is nothing that can be varied. A size_t after a pointer is its bytes.
static bool classify(const struct plan *plan, const struct api_type *type, struct value value,
                     bool follows_pointer, struct knob *knob) {
    *knob = (struct knob){.type = type, .value = (int64_t)value.bits, .count = 1};
    if (value.kind != VALUE_PLAIN) {
        knob->kind = KNOB_ALIGNMENT;
        return value.kind == VALUE_BUFFER && value.bits % BEST_ALIGNMENT;
    }
    knob->kind = type->kind == TYPE_POINTER ? KNOB_NULL
                 : type->kind == TYPE_ENUM  ? KNOB_CHOICE
                 : type->kind == TYPE_UNSIGNED && type->size == sizeof(size_t) && follows_pointer
                     ? KNOB_BYTES
                     : KNOB_NUMBER;
    return knob->kind == KNOB_NULL ? plan->uses_gpu
                                   : type->kind == TYPE_ENUM || type->kind == TYPE_SIGNED ||
                                         type->kind == TYPE_UNSIGNED;
}

static void add_knobs(GArray *knobs, const struct plan *plan, const struct planned_call *planned) {
    for (unsigned i = 0; i < planned->arguments->len; i++) {
        const struct argument *argument = &g_array_index(planned->arguments, struct argument, i);
        bool is_attribute = attribute_of(plan, planned) && !argument->is_pointer;
        if (argument->is_output || is_attribute || describes_another(plan, planned, i))
            continue;
        for (unsigned at = 0; at < MIN(argument->values->len, MOST_ELEMENTS); at++) {
            struct value *place = &g_array_index(argument->values, struct value, at);
            struct knob knob;
            if (!classify(plan, argument->type, *place,
                          i && argument[-1].type->kind == TYPE_POINTER, &knob) ||
                knobs->len == MOST_KNOBS)
                continue;
            knob.places[0] = place;
            knob.names[0] = name_of(plan, planned, argument, at);
            g_array_append_val(knobs, knob);
        }
    }
}

GArray *knobs_of(const struct plan *plan) {
    GArray *knobs = g_array_new(FALSE, FALSE, sizeof(struct knob));
    for (unsigned i = plan->calls->len; i-- > 0;)
        add_knobs(knobs, plan, &g_array_index(plan->calls, struct planned_call, i));
    return knobs;
}

static bool are_equal(const struct knob *a, const struct knob *b) {
    return a->kind == b->kind && a->value == b->value &&
           (a->kind != KNOB_CHOICE || a->type == b->type);
}

static struct knob joined(struct knob knob, const struct knob *other) {
    knob.places[knob.count] = other->places[0];
    knob.names[knob.count++] = other->names[0];
    return knob;
}

GArray *knobs_joined(const GArray *knobs) {
    GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct knob));
    g_autoptr(GArray) sets = g_array_new(FALSE, FALSE, sizeof(struct knob));
    const struct knob *all = (const struct knob *)knobs->data;
    for (unsigned i = 0; i < knobs->len; i++) {
        struct knob set = all[i];
        bool is_first = true;
        for (unsigned j = 0; j < knobs->len; j++) {
            if (j == i || !are_equal(&all[i], &all[j]))
                continue;
            is_first &= j > i;
            struct knob pair = joined(all[i], &all[j]);
            if (j > i)
                g_array_append_val(pairs, pair);
            if (set.count < G_N_ELEMENTS(set.places))
                set = joined(set, &all[j]);
        }
        if (is_first && set.count > 2)
            g_array_append_val(sets, set);
    }
    return g_array_append_vals(pairs, sets->data, sets->len);
}

bool knobs_overlap(const struct knob *a, const struct knob *b) {
    for (unsigned i = 0; i < a->count; i++)
        for (unsigned j = 0; j < b->count; j++)
            if (a->places[i] == b->places[j])
                return true;
    return false;
}

static int64_t largest_number(const GArray *knobs) {
    int64_t largest = 1;
    for (unsigned i = 0; i < knobs->len; i++)
        if (g_array_index(knobs, struct knob, i).kind == KNOB_NUMBER)
            largest = MAX(largest, g_array_index(knobs, struct knob, i).value);
    return largest;
}

static void add_once(GArray *values, const struct knob *knob, int64_t value) {
    for (unsigned i = 0; i < values->len; i++)
        if (g_array_index(values, int64_t, i) == value)
            return;
    if (value != knob->value)
        g_array_append_val(values, value);
}

// With a size of zero nearly any call passes, and does nothing.
static void add_size(GArray *values, const struct knob *knob, int64_t value) {
    if (value > 0 && (knob->type->size >= sizeof value || value >> (8 * knob->type->size - 1) == 0))
        add_once(values, knob, value);
}

static void add_sizes(GArray *values, const GArray *knobs, const struct knob *knob, bool is_brief) {
    enum { USUAL_UNIT = 16, MOST_BYTES = 1 << 30, NEARBY = 3, MOST_GROWTH = 64 };
    int64_t value = CLAMP(knob->value, 0, INT64_MAX / 4 / MOST_GROWTH);
    int64_t largest = MIN(largest_number(knobs), INT64_MAX / 4 / MOST_GROWTH);
    for (int64_t unit = is_brief ? USUAL_UNIT : 2; unit <= (is_brief ? USUAL_UNIT : BEST_ALIGNMENT);
         unit *= 2)
        add_size(values, knob, (value + unit - 1) / unit * unit);
    if (is_brief) {
        add_size(values, knob, knob->kind == KNOB_BYTES ? MOST_BYTES / 4 : largest);
        add_size(values, knob, 1);
        return;
    }
    for (int64_t step = 1; step <= NEARBY; step++) {
        add_size(values, knob, value + step);
        add_size(values, knob, value - step);
    }
    for (unsigned i = 0; i < knobs->len; i++)
        if (g_array_index(knobs, struct knob, i).kind == knob->kind)
            add_size(values, knob, g_array_index(knobs, struct knob, i).value);
    int64_t most = knob->kind == KNOB_BYTES ? MOST_BYTES : largest * MOST_GROWTH;
    for (int64_t up = 2 * MAX(value, 1), down = value / 2; up <= most || down; down /= 2) {
        add_size(values, knob, up <= most ? up : 0);
        add_size(values, knob, down);
        up *= up <= most ? 2 : 1;
    }
}

GArray *knob_candidates(const struct plan *plan, const GArray *knobs, const struct knob *knob,
                        bool is_brief) {
    GArray *values = g_array_new(FALSE, FALSE, sizeof(int64_t));
    if (knob->kind == KNOB_NULL)
        add_once(values, knob, 1);
    else if (knob->kind == KNOB_ALIGNMENT)
        add_once(values, knob, knob->value - knob->value % BEST_ALIGNMENT);
    else if (knob->kind != KNOB_CHOICE)
        add_sizes(values, knobs, knob, is_brief);
    for (uint32_t i = 0; knob->kind == KNOB_CHOICE && i < knob->type->count; i++)
        add_once(values, knob, api_member(plan->api, knob->type->first + i)->value);
    return values;
}

void knob_turn(const struct plan *plan, const GArray *knobs, const struct knob *knob, int64_t value,
               struct trial *trial) {
    for (unsigned i = 0; i < knob->count; i++) {
        struct value changed = *knob->places[i];
        changed.bits = (uint64_t)value;
        if (knob->kind == KNOB_NULL)
            changed = (struct value){VALUE_BUFFER, spare_buffer(plan), 0};
        trial->edits[trial->count++] = (struct edit){knob->places[i], changed};
        // The buffers were made for the largest of the sizes, though another was given too small.
        if (knob->kind == KNOB_NUMBER)
            trial->growth *= MAX(1, (double)value / (double)largest_number(knobs));
    }
    if (knob->kind == KNOB_BYTES)
        trial->bytes = MAX(trial->bytes, (uint64_t)value);
}
