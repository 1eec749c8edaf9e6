#include "analyzers/replay/history.h"

#include "analyzers/model/evaluate.h"

struct histories {
    GHashTable *living; // struct handle_use, by handle
    unsigned lives;
};

static void clear_use(void *use) {
    g_ptr_array_unref(((struct handle_use *)use)->steps);
}

static void free_use(void *use) {
    clear_use(use);
    g_free(use);
}

static void clear_step(void *data) {
    struct step *step = data;
    call_release(step->call);
    g_array_unref(step->uses);
}

static void release_step(void *step) {
    g_rc_box_release_full(step, clear_step);
}

struct histories *histories_new(void) {
    struct histories *histories = g_new0(struct histories, 1);
    histories->living = g_hash_table_new_full(hash_number, NULL, NULL, free_use);
    return histories;
}

void histories_free(struct histories *histories) {
    g_hash_table_unref(histories->living);
    g_free(histories);
}

bool is_stream_type(const struct api *api, const struct api_type *type) {
    const char *name = api_string(api, type->name);
    return strcmp(name, "cudaStream_t") == 0 || strcmp(name, "CUstream") == 0;
}

// The handles among the arguments; or those in what the call wrote through its pointers.
static GArray *handles_of(const struct call *call, bool are_outputs) {
    const struct api *api = call_api(call);
    GArray *handles = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (unsigned i = 0; i < call->function->param_count; i++) {
        const struct api_param *param = api_param(api, call->function->first_param + i);
        struct pointee values = {.type = api_type(api, param->type),
                                 .bytes = call->args + param->offset,
                                 .size = param->size};
        bool is_output = call_pointee(call, i, 0, &values) && values.capture->is_output;
        if (values.type->kind != TYPE_HANDLE || !values.type->size || is_output != are_outputs ||
            is_stream_type(api, values.type))
            continue;
        for (size_t at = 0; at + values.type->size <= values.size; at += values.type->size) {
            uint64_t handle =
                (uint64_t)api_read_integer(values.bytes + at, values.type->size, false);
            g_array_append_val(handles, handle);
        }
    }
    return handles;
}

static void add_uses(const struct histories *histories, struct step *step, const GArray *handles) {
    for (unsigned i = 0; i < handles->len; i++) {
        const struct handle_use *known =
            g_hash_table_lookup(histories->living, KEY(g_array_index(handles, uint64_t, i)));
        if (known) {
            g_ptr_array_ref(known->steps);
            g_array_append_vals(step->uses, known, 1);
        }
    }
}

static struct step *step_new(const struct histories *histories, const struct call *call) {
    struct step *step = g_rc_box_new(struct step);
    *step = (struct step){call_keep(call), g_array_new(FALSE, FALSE, sizeof(struct handle_use))};
    g_array_set_clear_func(step->uses, clear_use);
    g_autoptr(GArray) inputs = handles_of(call, false);
    add_uses(histories, step, inputs);
    return step;
}

unsigned step_life(const struct step *step, uint64_t handle) {
    for (unsigned i = 0; i < step->uses->len; i++)
        if (g_array_index(step->uses, struct handle_use, i).handle == handle)
            return g_array_index(step->uses, struct handle_use, i).life;
    return 0;
}

uint64_t setting_attribute(const struct call *call) {
    const struct clause *clause = call_clause(call, CLAUSE_CONFIGURES);
    return clause ? operand_word(NULL, call, clause, 1) : 0;
}

// A setting replaces the last one by the same function, and of the same attribute if it has one.
static bool replaces(const struct call *later, const struct call *earlier) {
    return later->index == earlier->index && call_is_setting(later) &&
           setting_attribute(later) == setting_attribute(earlier);
}

// Lists are never changed, since earlier steps hold them.
static void add_step(struct handle_use *owner, struct step *step) {
    GPtrArray *steps = g_ptr_array_new_with_free_func(release_step);
    FOR_EACH (struct step, earlier, owner->steps)
        if (!replaces(step->call, earlier->call))
            g_ptr_array_add(steps, g_rc_box_acquire(earlier));
    g_ptr_array_add(steps, g_rc_box_acquire(step));
    g_ptr_array_unref(owner->steps);
    owner->steps = steps;
}

// A step does not hold its own handle's past, or every setting ever made would be kept.
static void forget_past(struct step *step, uint64_t handle) {
    for (unsigned i = 0; i < step->uses->len; i++) {
        struct handle_use *use = &g_array_index(step->uses, struct handle_use, i);
        if (use->handle == handle) {
            g_ptr_array_unref(use->steps);
            use->steps = g_ptr_array_new();
        }
    }
}

bool call_is_setting(const struct call *call) {
    return call_has_clause(call, CLAUSE_CONFIGURES);
}

void histories_follow(struct histories *histories, const struct call *call) {
    if (!call_succeeded(call) || call_is_core(call))
        return;
    g_autoptr(GArray) changed = handles_of(call, true);
    const struct clause *destroys = call_clause(call, CLAUSE_DESTROYS);
    bool creates = call_has_clause(call, CLAUSE_CREATES);
    bool is_fetch = !creates && changed->len && call_has_clause(call, CLAUSE_BACKEND);
    if (destroys)
        g_hash_table_remove(histories->living, KEY(operand_word(NULL, call, destroys, 0)));
    if (!creates && !is_fetch && !call_is_setting(call))
        return;
    struct step *step = step_new(histories, call);
    for (unsigned i = 0; creates && i < changed->len; i++) {
        struct handle_use born = {g_array_index(changed, uint64_t, i), ++histories->lives,
                                  g_ptr_array_new()};
        g_hash_table_insert(histories->living, KEY(born.handle), g_memdup2(&born, sizeof born));
    }
    add_uses(histories, step, changed);
    if (!creates && !is_fetch) {
        g_array_unref(changed);
        changed = handles_of(call, false);
        g_array_set_size(changed, MIN(changed->len, 1));
        if (changed->len)
            forget_past(step, g_array_index(changed, uint64_t, 0));
    }
    for (unsigned i = 0; i < changed->len; i++) {
        struct handle_use *owner =
            g_hash_table_lookup(histories->living, KEY(g_array_index(changed, uint64_t, i)));
        if (owner)
            add_step(owner, step);
    }
    release_step(step);
}

static int compare_steps(const void *first, const void *second) {
    const struct call *a = (*(const struct step *const *)first)->call;
    const struct call *b = (*(const struct step *const *)second)->call;
    return a->stream == b->stream ? COMPARE(a->number, b->number)
                                  : COMPARE(a->start_ns, b->start_ns);
}

GPtrArray *histories_slice(const struct histories *histories, const struct call *call) {
    GPtrArray *slice = g_ptr_array_new_with_free_func(release_step);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct step *last = step_new(histories, call);
    // cuDNN fetches attributes into descriptors that the program made.
    g_autoptr(GArray) filled = handles_of(call, true);
    if (!call_has_clause(call, CLAUSE_CREATES))
        add_uses(histories, last, filled);
    g_ptr_array_add(slice, last);
    for (unsigned at = 0; at < slice->len; at++) {
        const GArray *uses = ((struct step *)slice->pdata[at])->uses;
        for (unsigned i = 0; i < uses->len; i++)
            FOR_EACH (struct step, earlier, g_array_index(uses, struct handle_use, i).steps)
                if (g_hash_table_add(seen, earlier))
                    g_ptr_array_add(slice, g_rc_box_acquire(earlier));
    }
    g_ptr_array_sort(slice, compare_steps);
    return slice;
}
