// An LTTng-UST provider with two events for each function: cutrace:NAME_entry and NAME_exit. There
// are thousands, so each is described to LTTng when it is first called, and not compiled in.

#include "shim/modes/lttng/provider.h"

#include "tracer/api/fields.h"
#include "tracer/format/format.h"

#include <lttng/tracepoint.h>
#include <lttng/urcu/urcu-ust.h>
#include <lttng/ust-events.h>
#include <lttng/ust-fork.h>
#include <lttng/ust-ringbuffer-context.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>

#define PROVIDER "cutrace"
#define SIGNATURE "fields"

struct probe {
    struct lttng_ust_tracepoint tracepoint;
    struct lttng_ust_tracepoint *tracepoints[1];
    struct lttng_ust_probe_desc probe;
    struct lttng_ust_tracepoint_class class;
    struct lttng_ust_event_desc description;
    const struct lttng_ust_event_desc *descriptions[1];
    const struct lttng_ust_event_field *described[2 * MAX_FIELDS];
    struct fields fields;
    char name[LTTNG_UST_ABI_SYM_NAME_LEN - sizeof PROVIDER - 1];
};

static struct probe *events[MAX_FUNCTIONS][2];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Descriptions last as long as the process.
// NOLINTBEGIN(clang-analyzer-unix.Malloc)
static void *keep(const void *bytes, size_t size) {
    void *copy = malloc(size);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

#define KEEP(type, ...)                                                                            \
    keep(&(struct type){.struct_size = sizeof(struct type), __VA_ARGS__}, sizeof(struct type))

static const void *integer_type(size_t size, bool is_signed, unsigned base) {
    return KEEP(lttng_ust_type_integer, .parent = {lttng_ust_type_integer}, .size = size * CHAR_BIT,
                .alignment = CHAR_BIT, .signedness = is_signed, .base = base);
}

static const void *enum_type(const struct api *api, const struct api_type *type,
                             const struct probe *event) {
    const struct lttng_ust_enum_entry **entries = calloc(type->count + 1, sizeof(void *));
    unsigned count = 0;
    for (uint32_t i = 0; entries && i < type->count; i++) {
        const struct api_member *member = api_member(api, type->first + i);
        struct lttng_ust_enum_value value = {(unsigned long long)(int32_t)member->value, true};
        if (api_find_member(api, type, member->value) == member)
            entries[count++] = KEEP(lttng_ust_enum_entry, .start = value, .end = value,
                                    .string = api_string(api, member->name));
    }
    char name[32];
    snprintf(name, sizeof name, PROVIDER "_enum_%td", type - api_type(api, 0));
    return KEEP(lttng_ust_type_enum, .parent = {lttng_ust_type_enum},
                .desc = KEEP(lttng_ust_enum_desc, .name = keep(name, sizeof name),
                             .entries = entries, .nr_entries = count, .probe_desc = &event->probe),
                .container_type = integer_type(sizeof(int32_t), true, 10));
}

static const void *type_of(const struct api *api, const struct field *field,
                           const struct probe *event) {
    switch (field->kind) {
    case FIELD_ENUM:
        return enum_type(api, field->type, event);
    case FIELD_REAL:
        return KEEP(lttng_ust_type_float, .parent = {lttng_ust_type_float}, .exp_dig = 11,
                    .mant_dig = 53, .alignment = CHAR_BIT);
    case FIELD_TEXT:
        return KEEP(lttng_ust_type_string, .parent = {lttng_ust_type_string},
                    .encoding = lttng_ust_string_encoding_UTF8);
    case FIELD_INTEGERS:
        return KEEP(lttng_ust_type_sequence, .parent = {lttng_ust_type_sequence},
                    .elem_type =
                        integer_type(field->type->size, field->type->kind == TYPE_SIGNED, 10));
    default:
        return integer_type(field->type->size, field->kind == FIELD_SIGNED,
                            field->kind == FIELD_ADDRESS ? 16 : 10);
    }
}

static void describe_fields(const struct api *api, struct probe *event) {
    for (const struct field *field = event->fields.all;
         field < event->fields.all + event->fields.count; field++) {
        char name[FIELD_NAME_BYTES + 16];
        snprintf(name, sizeof name, "_%s_length", field->name);
        if (field->kind == FIELD_INTEGERS)
            event->described[event->class.nr_fields++] =
                KEEP(lttng_ust_event_field, .name = keep(name, sizeof name),
                     .type = integer_type(sizeof(uint32_t), false, 10), .nofilter = true);
        event->described[event->class.nr_fields++] =
            KEEP(lttng_ust_event_field, .name = field->name, .type = type_of(api, field, event));
    }
}
// NOLINTEND(clang-analyzer-unix.Malloc)

// The layout that LTTng's filters and captures read.
static void fill_filter_stack(const struct fields *fields, const struct field_value *values,
                              uint64_t *stack) {
    for (unsigned i = 0; i < fields->count; i++) {
        enum field_kind kind = fields->all[i].kind;
        // A text that was cut short has no NUL, and one that is absent has no bytes.
        bool has_text = values[i].count && !values[i].bytes[values[i].count];
        if (kind == FIELD_INTEGERS)
            *stack++ = values[i].count;
        if (kind == FIELD_REAL)
            memcpy(stack++, &values[i].real, sizeof(double));
        else if (kind == FIELD_TEXT || kind == FIELD_INTEGERS)
            *stack++ = (uintptr_t)(kind == FIELD_TEXT && !has_text ? (const uint8_t *)""
                                                                   : values[i].bytes);
        else
            *stack++ = (uint64_t)values[i].integer;
    }
}

// Writes the fields if `context` is not NULL, and returns their size.
static size_t write_fields(struct lttng_ust_channel_buffer *channel,
                           struct lttng_ust_ring_buffer_ctx *context, const struct fields *fields,
                           const struct field_value *values) {
    size_t total = 0;
    for (const struct field *field = fields->all; field < fields->all + fields->count; field++) {
        const struct field_value *value = values++;
        struct iovec parts[2] = {{(void *)&value->integer, field->type->size}};
        if (field->kind == FIELD_ENUM)
            parts[0].iov_len = sizeof(int32_t);
        if (field->kind == FIELD_REAL)
            parts[0] = (struct iovec){(void *)&value->real, sizeof value->real};
        if (field->kind == FIELD_TEXT) {
            parts[0] = (struct iovec){(void *)value->bytes, value->count};
            parts[1] = (struct iovec){"", 1};
        }
        if (field->kind == FIELD_INTEGERS) {
            parts[0] = (struct iovec){(void *)&value->count, sizeof(uint32_t)};
            parts[1] = (struct iovec){(void *)value->bytes, value->count * field->type->size};
        }
        for (size_t i = 0; i < 2; total += parts[i++].iov_len)
            if (context && parts[i].iov_len)
                channel->ops->event_write(context, parts[i].iov_base, parts[i].iov_len, 1);
    }
    return total;
}

// LTTng attaches this to the tracepoint, once for each session or trigger that wants the event.
static void probe(struct lttng_ust_event_common *wanted, const struct fields *fields,
                  const struct field_value *values) {
    struct lttng_ust_probe_ctx caller = {sizeof caller, NULL};
    uint64_t stack[2 * MAX_FIELDS];
    bool records = wanted->type == LTTNG_UST_EVENT_TYPE_RECORDER;
    const struct lttng_ust_event_recorder *recorder = wanted->child;
    if (!wanted->enabled ||
        (records && (!recorder->chan->parent->enabled || !recorder->chan->parent->session->active)))
        return;
    bool has_filter = CMM_ACCESS_ONCE(wanted->eval_filter);
    if (has_filter || !records)
        fill_filter_stack(fields, values, stack);
    if (has_filter && wanted->run_filter(wanted, (const char *)stack, &caller, NULL) !=
                          LTTNG_UST_EVENT_FILTER_ACCEPT)
        return;
    if (!records) {
        const struct lttng_ust_event_notifier *notifier = wanted->child;
        struct lttng_ust_notification_ctx notification = {sizeof notification,
                                                          notifier->eval_capture};
        notifier->notification_send(notifier, (const char *)stack, &caller, &notification);
        return;
    }
    struct lttng_ust_ring_buffer_ctx context;
    lttng_ust_ring_buffer_ctx_init(&context, (void *)recorder,
                                   write_fields(NULL, NULL, fields, values), 1, &caller);
    if (recorder->chan->ops->event_reserve(&context) < 0)
        return;
    write_fields(recorder->chan, &context, fields, values);
    recorder->chan->ops->event_commit(&context);
}

static struct probe *describe(const struct api *api, uint32_t function, bool is_exit) {
    struct probe *event = calloc(1, sizeof *event);
    if (!event)
        return NULL;
    snprintf(event->name, sizeof event->name, "%s_%s",
             api_string(api, api_function(api, function)->symbol), is_exit ? "exit" : "entry");
    // Two releases of a library may give one name different arguments, and LTTng would mix them up.
    for (uint32_t other = 0; other < MAX_FUNCTIONS; other++)
        if (events[other][is_exit] && strcmp(events[other][is_exit]->name, event->name) == 0)
            snprintf(event->name + strlen(event->name), 8, "_%u", function % MAX_FUNCTIONS);
    fields_of(api, api_function(api, function), is_exit, &event->fields);
    event->tracepoint = (struct lttng_ust_tracepoint){sizeof event->tracepoint, PROVIDER,
                                                      event->name, .signature = SIGNATURE};
    event->class = (struct lttng_ust_tracepoint_class){
        sizeof event->class, event->described, 0, (void (*)(void))probe, SIGNATURE, &event->probe};
    event->description = (struct lttng_ust_event_desc){sizeof event->description, event->name,
                                                       &event->probe, .tp_class = &event->class};
    event->descriptions[0] = &event->description;
    event->tracepoints[0] = &event->tracepoint;
    event->probe = (struct lttng_ust_probe_desc){
        sizeof event->probe,     PROVIDER, event->descriptions, 1, LTTNG_UST_PROVIDER_MAJOR,
        LTTNG_UST_PROVIDER_MINOR};
    describe_fields(api, event);
    lttng_ust_tracepoint_module_register(event->tracepoints, 1);
    lttng_ust_probe_register(&event->probe);
    return event;
}

__attribute__((visibility("default"))) lttng_emitter cutrace_lttng_emit;

void cutrace_lttng_emit(const struct api *api, uint32_t function, bool is_exit,
                        const uint8_t *bytes, size_t size) {
    struct probe *event = __atomic_load_n(&events[function][is_exit], __ATOMIC_ACQUIRE);
    if (!event) {
        pthread_mutex_lock(&lock);
        event = events[function][is_exit];
        event = event ? event : describe(api, function, is_exit);
        __atomic_store_n(&events[function][is_exit], event, __ATOMIC_RELEASE);
        pthread_mutex_unlock(&lock);
    }
    if (!event || !CMM_LOAD_SHARED(event->tracepoint.state))
        return;
    struct field_value values[MAX_FIELDS];
    fields_read(api, api_function(api, function), &event->fields, bytes, size, values);
    lttng_ust_urcu_read_lock();
    for (const struct lttng_ust_tracepoint_probe *each =
             __atomic_load_n(&event->tracepoint.probes, __ATOMIC_CONSUME);
         each && each->func; each++)
        probe(each->data, &event->fields, values);
    lttng_ust_urcu_read_unlock();
}

static sigset_t signals_before_fork;

static void before_fork(void) {
    pthread_mutex_lock(&lock);
    lttng_ust_before_fork(&signals_before_fork);
}

static void after_fork_in_parent(void) {
    lttng_ust_after_fork_parent(&signals_before_fork);
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    lttng_ust_after_fork_child(&signals_before_fork);
    pthread_mutex_unlock(&lock);
}

// LTTng's own wrapper of fork does the same, if it has been preloaded.
__attribute__((constructor)) static void watch_forks(void) {
    const char *preloads = getenv("LD_PRELOAD");
    if (!preloads || !strstr(preloads, "liblttng-ust-fork"))
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
