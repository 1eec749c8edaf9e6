#include "analyzers/output/export/ctf/source.h"

#include "analyzers/model/evaluate.h"
#include "analyzers/output/export/ctf/classes.h"
#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"
#include "tracer/read/cursor.h"
#include "tracer/read/work.h"

struct event_class {
    bt_event_class *class;
    struct fields fields;
};

struct source {
    const struct trace *trace;
    bt_trace *out;
    bt_trace_class *trace_class;
    bt_stream_class *stream_class;
    bt_event_class *work_class;
    GHashTable *event_classes; // by function, plus one for its exit
    bt_self_message_iterator *iterator;
    GQueue ready; // of messages
    // Streams are written one after another, since each goes to a file of its own.
    unsigned next_stream, next_process, next_work;
    const struct process *process;
    struct cursor *cursor;
    GArray *work;
    bt_stream *stream;
    int64_t last_ns;
};

static void add_member(bt_field_class *structure, const char *name, bt_field_class *member) {
    bt_field_class_structure_append_member(structure, name, member);
    bt_field_class_put_ref(member);
}

static void add_integers(struct source *source, bt_field_class *structure, const char *names) {
    g_auto(GStrv) each = g_strsplit(names, " ", 0);
    for (char **name = each; *name; name++)
        add_member(structure, *name, bt_field_class_integer_signed_create(source->trace_class));
}

static void set_integers(bt_field *structure, const int64_t *values, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        bt_field_integer_signed_set_value(
            bt_field_structure_borrow_member_field_by_index(structure, i), values[i]);
}

static bt_event_class *event_class_new(struct source *source, const char *name,
                                       bt_field_class *payload) {
    bt_event_class *class = bt_event_class_create(source->stream_class);
    bt_event_class_set_name(class, name);
    bt_event_class_set_payload_field_class(class, payload);
    bt_field_class_put_ref(payload);
    return class;
}

static bt_component_class_initialize_method_status
initialise(bt_self_component_source *self, bt_self_component_source_configuration *configuration,
           const bt_value *parameters, void *trace) {
    (void)configuration, (void)parameters;
    bt_self_component *component = bt_self_component_source_as_self_component(self);
    struct source *source = g_new0(struct source, 1);
    source->trace = trace;
    source->trace_class = bt_trace_class_create(component);
    source->stream_class = bt_stream_class_create(source->trace_class);
    source->event_classes = g_hash_table_new(NULL, NULL);
    bt_clock_class *clock = bt_clock_class_create(component);
    bt_clock_class_set_name(clock, "cutrace");
    bt_clock_class_set_offset(clock, source->trace->unix_ns / 1000000000,
                              (uint64_t)source->trace->unix_ns % 1000000000);
    bt_stream_class_set_default_clock_class(source->stream_class, clock);
    bt_field_class *context = bt_field_class_structure_create(source->trace_class);
    add_integers(source, context, "vpid vtid rank call_stream call_number");
    bt_stream_class_set_event_common_context_field_class(source->stream_class, context);
    bt_field_class *work = bt_field_class_structure_create(source->trace_class);
    add_integers(source, work, "duration_ns device gpu_stream bytes");
    add_member(work, "name", bt_field_class_string_create(source->trace_class));
    source->work_class = event_class_new(source, "cutrace:gpu_work", work);
    source->out = bt_trace_create(source->trace_class);
    bt_self_component_set_data(component, source);
    return bt_self_component_source_add_output_port(self, "out", source, NULL)
               ? BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_ERROR
               : BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_OK;
}

// Returns the payload, to be filled in.
static bt_field *add_event(struct source *source, const bt_event_class *class, int64_t time_ns,
                           const struct call_mark *call) {
    source->last_ns = MAX(source->last_ns, time_ns);
    bt_message *message = bt_message_event_create_with_default_clock_snapshot(
        source->iterator, class, source->stream, (uint64_t)source->last_ns);
    bt_event *event = bt_message_event_borrow_event(message);
    int64_t context[] = {source->process->pid, call->tid, source->process->rank,
                         call->track ? call->track->number : 0, (int64_t)call->number};
    set_integers(bt_event_borrow_common_context_field(event), context, G_N_ELEMENTS(context));
    g_queue_push_tail(&source->ready, message);
    return bt_event_borrow_payload_field(event);
}

static void add_side(struct source *source, const struct call *call, bool is_exit) {
    const struct api *api = call_api(call);
    bool has_kernel = !is_exit && call_has_clause(call, CLAUSE_LAUNCHES);
    void *key = KEY((uintptr_t)call->function + is_exit);
    struct event_class *known = g_hash_table_lookup(source->event_classes, key);
    if (!known) {
        g_hash_table_insert(source->event_classes, key, known = g_new(struct event_class, 1));
        fields_of(api, call->function, is_exit, &known->fields);
        bt_field_class *payload = class_of_fields(source->trace_class, api, &known->fields);
        if (has_kernel)
            add_member(payload, "kernel_name", bt_field_class_string_create(source->trace_class));
        known->class =
            event_class_new(source,
                            text_format("cutrace:%s_%s", api_string(api, call->function->symbol),
                                        is_exit ? "exit" : "entry"),
                            payload);
    }
    struct field_value values[MAX_FIELDS];
    fields_read(api, call->function, &known->fields, is_exit ? call->result : call->args,
                is_exit ? (size_t)(call->notes - call->result) : call->function->args_size, values);
    struct call_mark mark = {.track = call->track, .number = call->number, .tid = call->tid};
    bt_field *payload =
        add_event(source, known->class, is_exit ? call->end_ns : call->start_ns, &mark);
    set_fields(payload, &known->fields, values);
    const char *kernel = has_kernel ? kernel_of_call(call, false) : NULL;
    if (has_kernel)
        bt_field_string_set_value(
            bt_field_structure_borrow_member_field_by_name(payload, "kernel_name"),
            kernel ? kernel : "");
}

static void add_call(struct source *source, const struct call *call) {
    add_side(source, call, false);
    for (const struct call *inner = call + 1; inner < call + call->size; inner += inner->size)
        add_call(source, inner);
    if (call->result)
        add_side(source, call, true);
}

// A piece of work, and the call that queued it.
struct joined {
    struct work work;
    struct call_mark call;
};

static int compare_starts(const void *a, const void *b) {
    return COMPARE(((const struct joined *)a)->work.start_ns,
                   ((const struct joined *)b)->work.start_ns);
}

static GArray *joined_work(const struct process *process) {
    g_autoptr(GArray) all = work_read(process);
    GArray *joined = g_array_new(FALSE, TRUE, sizeof(struct joined));
    g_array_set_size(joined, all->len);
    for (unsigned i = 0; i < all->len; i++)
        g_array_index(joined, struct joined, i).work = g_array_index(all, struct work, i);
    struct cursor *cursor = all->len ? cursor_new(process->call_tracks, ORDER_OF_ENTRY) : NULL;
    const struct work *work;
    for (const struct call *root; cursor && (root = cursor_next(cursor));)
        FOR_EACH_CALL (call, root)
            for (uint64_t at = 0; (work = work_of_call(all, call, &at));)
                g_array_index(joined, struct joined, work - (struct work *)all->data).call =
                    call_mark(call);
    g_clear_pointer(&cursor, cursor_free);
    g_array_sort(joined, compare_starts);
    return joined;
}

static void add_work(struct source *source, const struct joined *joined) {
    const struct work *work = &joined->work;
    bt_field *payload = add_event(source, source->work_class, work->start_ns, &joined->call);
    int64_t values[] = {work->duration_ns, work->device, work->stream,
                        work->kind == WORK_KERNEL ? 0 : (int64_t)work->detail};
    set_integers(payload, values, G_N_ELEMENTS(values));
    bt_field_string_set_value(bt_field_structure_borrow_member_field_by_name(payload, "name"),
                              work_name(source->process, work));
}

static bool begin_stream(struct source *source) {
    const struct trace *trace = source->trace;
    if (source->next_stream < trace->tracks->len) {
        struct track *track = trace->tracks->pdata[source->next_stream++];
        g_autoptr(GPtrArray) alone = g_ptr_array_new();
        g_ptr_array_add(alone, track);
        source->process = track->process;
        source->cursor = cursor_new(alone, ORDER_OF_ENTRY);
    }
    while (!source->cursor && !source->work && source->next_process < trace->processes->len) {
        source->process = trace->processes->pdata[source->next_process++];
        // A trace without a stream would not be written at all.
        if (source->process->work_track || (!trace->tracks->len && source->next_process == 1))
            source->work = joined_work(source->process);
    }
    if (!source->cursor && !source->work)
        return false;
    source->next_work = 0;
    source->last_ns = 0;
    source->stream = bt_stream_create(source->stream_class, source->out);
    bt_stream_set_name(source->stream, source->cursor
                                           ? text_format("calls-%u", source->next_stream)
                                           : text_format("gpu-%u", source->next_process));
    g_queue_push_tail(&source->ready,
                      bt_message_stream_beginning_create(source->iterator, source->stream));
    return true;
}

// Returns false at the end.
static bool add_more(struct source *source) {
    if (!source->stream)
        return begin_stream(source);
    const struct call *call = source->cursor ? cursor_next(source->cursor) : NULL;
    if (call) {
        add_call(source, call);
    } else if (source->work && source->next_work < source->work->len) {
        add_work(source, &g_array_index(source->work, struct joined, source->next_work++));
    } else {
        g_queue_push_tail(&source->ready,
                          bt_message_stream_end_create(source->iterator, source->stream));
        g_clear_pointer(&source->cursor, cursor_free);
        g_clear_pointer(&source->work, g_array_unref);
        BT_STREAM_PUT_REF_AND_RESET(source->stream);
    }
    return true;
}

static bt_message_iterator_class_next_method_status next(bt_self_message_iterator *iterator,
                                                         bt_message_array_const messages,
                                                         uint64_t capacity, uint64_t *count) {
    struct source *source =
        bt_self_component_get_data(bt_self_message_iterator_borrow_component(iterator));
    source->iterator = iterator;
    while (source->ready.length < capacity && add_more(source))
        ;
    for (*count = 0; *count < capacity && source->ready.length; ++*count)
        messages[*count] = g_queue_pop_head(&source->ready);
    return *count ? BT_MESSAGE_ITERATOR_CLASS_NEXT_METHOD_STATUS_OK
                  : BT_MESSAGE_ITERATOR_CLASS_NEXT_METHOD_STATUS_END;
}

bt_component_class_source *source_class(void) {
    bt_component_class_source *class =
        bt_component_class_source_create("cutrace", bt_message_iterator_class_create(next));
    bt_component_class_source_set_initialize_method(class, initialise);
    return class;
}
