#include "tracer/read/call.h"

#include "tracer/api/status.h"

bool call_failed(const struct call *call) {
    return call->status != 0 && !status_is_routine(call->function, call->status);
}

bool call_was_rejected(const struct call *call) {
    return call_status_means(call, STATUS_MEANS_BAD_ARGUMENT) ||
           call_status_means(call, STATUS_MEANS_UNSUPPORTED);
}

bool call_ran_out(const struct call *call) {
    return call->status == STATUS_OUT_OF_MEMORY &&
           call_library(call)->traits & (LIBRARY_CORE | LIBRARY_POOLS);
}

const char *call_status_name(const struct call *call) {
    const struct api *api = call_api(call);
    const struct api_type *type = api_type(api, call->function->result);
    bool has_status = call->result && (type->kind == TYPE_STATUS || type->kind == TYPE_COUNT);
    const struct api_member *member = has_status ? api_find_member(api, type, call->status) : NULL;
    return member ? api_string(api, member->name) : NULL;
}

bool call_status_means(const struct call *call, enum status_meaning meaning) {
    const char *name = call_status_name(call);
    return name && g_strv_contains(call_library(call)->meanings[meaning], name);
}

uint64_t call_stack(const struct call *call) {
    const struct call *root = call_root(call);
    struct event note;
    if (root->status && call_note(root, NOTE_STACK, &note))
        return read_note_stack(&note).stack;
    FOR_EACH_CALL (each, root)
        if (each->stack)
            return each->stack;
    return 0;
}

const char *call_kernel(const struct call *call) {
    if (!call_is_work(call) || !call_is_core(call))
        return NULL;
    struct event note;
    FOR_EACH_CALL (each, call) {
        unsigned param = each->function->hook_params[0];
        if (each->function->hook != HOOK_LAUNCH || param >= each->function->param_count)
            continue;
        const char *name = call_note(each, NOTE_KERNEL, &note)
                               ? read_note_kernel(&note).name
                               : process_kernel(call_process(call),
                                                (uint64_t)call_integer(each, param), each->end_ns)
                                     .name;
        return *name ? name : NULL;
    }
    return NULL;
}

struct call_mark call_mark(const struct call *call) {
    return (struct call_mark){call->track,      call->function,     call->number,
                              call_stack(call), call_time_ns(call), call->tid};
}

const char *mark_name(const struct call_mark *mark) {
    return api_string(mark->track->process->description->api, mark->function->name);
}

int call_find_param(const struct call *call, const char *name) {
    const struct api *api = call_api(call);
    for (int i = 0; i < call->function->param_count; i++)
        if (strcmp(api_string(api, api_param(api, call->function->first_param + (unsigned)i)->name),
                   name) == 0)
            return i;
    return -1;
}

int64_t call_integer(const struct call *call, unsigned param) {
    const struct api *api = call_api(call);
    const struct api_param *described = api_param(api, call->function->first_param + param);
    uint32_t kind = api_type(api, described->type)->kind;
    return api_read_integer(call->args + described->offset, described->size,
                            kind == TYPE_SIGNED || kind == TYPE_ENUM);
}

static const struct api_type *element_type(const struct call *call,
                                           const struct api_pointee *form) {
    const struct api *api = call_api(call);
    const struct api_type *type = api_type(api, form->type);
    const struct api_member *chosen =
        type->kind == TYPE_VARIANT ? api_find_member(api, type, call_integer(call, form->selector))
                                   : NULL;
    return chosen ? api_type(api, chosen->type) : type;
}

// Returns the form's description, or NULL; and its stored size and bytes.
static inline const struct api_pointee *find_capture(const struct call *call, unsigned param,
                                                     unsigned field, uint16_t *stored,
                                                     struct span *found) {
    const struct function_layout *layout = call_layout(call);
    const struct api_pointee *form = layout->pointees;
    const uint8_t *at = call->result ? call->result + layout->result_size : NULL;
    for (unsigned left = call->function->pointee_count; left; left--, form++) {
        *stored = POINTEE_ABSENT;
        if (at && call->notes - at >= (ptrdiff_t)sizeof *stored) {
            memcpy(stored, at, sizeof *stored);
            at += sizeof *stored;
        }
        size_t size = *stored & ~POINTEE_TRUNCATED;
        bool is_there = *stored != POINTEE_ABSENT && size <= (size_t)(call->notes - at);
        if (form->param == param && form->field == field) {
            *found = is_there ? (struct span){at, size} : (struct span){0};
            return form;
        }
        if (is_there)
            at += size;
    }
    return NULL;
}

struct span call_pointee_bytes(const struct call *call, unsigned param) {
    struct span found = {0};
    find_capture(call, param, 0, &(uint16_t){0}, &found);
    return found;
}

bool call_pointee(const struct call *call, unsigned param, unsigned field,
                  struct pointee *pointee) {
    uint16_t stored;
    struct span found;
    const struct api_pointee *form = find_capture(call, param, field, &stored, &found);
    if (form)
        *pointee = (struct pointee){form, element_type(call, form), found.bytes, found.size,
                                    stored & POINTEE_TRUNCATED};
    return form;
}

const char *call_text(const struct call *call, const char *param) {
    int index = call_find_param(call, param);
    struct pointee text;
    if (index < 0 || !call_pointee(call, (unsigned)index, 0, &text) || !text.size ||
        text.bytes[text.size - 1] != '\0')
        return NULL;
    return (const char *)text.bytes;
}

bool call_next_note(const struct call *call, enum event_kind kind, const uint8_t **at,
                    struct event *note) {
    *at = *at ? *at : call->notes;
    for (const struct record *record; *at && (record = record_at(*at, call->notes_end));) {
        *at += record->size;
        if (record->kind == RECORD_EVENT && record->depth == kind && event_parse(record, note))
            return true;
    }
    return false;
}

bool call_note(const struct call *call, enum event_kind kind, struct event *note) {
    return call_next_note(call, kind, &(const uint8_t *){NULL}, note);
}

bool call_note_within(const struct call *call, enum event_kind kind, struct event *note) {
    if (call_note(call, kind, note))
        return true;
    for (const struct call *each = call + call->size - 1; each > call; each--)
        if (call_note(each, kind, note))
            return true;
    return false;
}

struct kept {
    size_t references;
    struct call calls[];
};

static struct kept *kept_around(const struct call *call) {
    return (struct kept *)((char *)call - offsetof(struct kept, calls));
}

static const uint8_t *moved(const uint8_t *pointer, const uint8_t *from, const uint8_t *to) {
    return pointer ? to + (pointer - from) : NULL;
}

static size_t record_bytes(const struct call *call) {
    return (size_t)(call->notes_end - call_records(call));
}

static inline struct call *copy_into(struct kept *kept, const struct call *call) {
    const uint8_t *from = call_records(call);
    const uint8_t *to = memcpy(kept->calls + call->size, from, record_bytes(call));
    for (uint32_t i = 0; i < call->size; i++) {
        struct call *copy = memcpy(&kept->calls[i], &call[i], sizeof *call);
        copy->args = to + (call[i].args - from);
        copy->result = moved(call[i].result, from, to);
        copy->notes = moved(call[i].notes, from, to);
        copy->notes_end = moved(call[i].notes_end, from, to);
    }
    return kept->calls;
}

struct call *call_keep(const struct call *call) {
    struct kept *kept = g_malloc(sizeof *kept + call->size * sizeof *call + record_bytes(call));
    kept->references = 1;
    return copy_into(kept, call);
}

bool call_overwrite(const struct call *kept, size_t references, const struct call *call) {
    return kept && kept_around(kept)->references == references && kept->size == call->size &&
           record_bytes(kept) == record_bytes(call) && copy_into(kept_around(kept), call);
}

const struct call *call_acquire(const struct call *kept) {
    if (kept)
        kept_around(kept)->references++;
    return kept;
}

void call_release(const struct call *kept) {
    if (kept && --kept_around(kept)->references == 0)
        g_free(kept_around(kept));
}
