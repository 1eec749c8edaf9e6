#include "analyzers/rules/ranks.h"

#include "analyzers/rules/outcome.h"
#include "analyzers/rules/suspects.h"

enum { MOST_LISTED = 8 };

static int compare_ranks(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

const char *ranks_text(GPtrArray *ranks) {
    g_ptr_array_sort(ranks, compare_ranks);
    return text_format("rank%s %s", ranks->len > 1 ? "s" : "", text_list(ranks, MOST_LISTED));
}

const char *rank_of_process(const struct process *process) {
    return process->rank >= 0 ? text_format("%d", process->rank)
                              : text_format("? (process %d)", process->pid);
}

// A process that drives several GPUs has a rank for each.
const char *rank_of_member(const struct member *member) {
    const struct communicator *own = member->communicator;
    bool is_shared = member->state->process->rank < 0;
    FOR_EACH (const struct communicator, other, member->state->communicators.all)
        is_shared |= other != own && other->group == own->group;
    while (own->parent)
        own = own->parent;
    return is_shared && own->rank >= 0 ? text_format("%d", own->rank)
                                       : rank_of_process(member->state->process);
}

const char *form_name(const struct process *process, const struct form *form) {
    return api_string(process->description->api, form->function->name);
}

const char *form_enum(const struct process *process, const struct form *form, const char *param,
                      int value) {
    const struct api *api = process->description->api;
    for (unsigned i = 0; i < form->function->param_count; i++) {
        const struct api_param *each = api_param(api, form->function->first_param + i);
        const struct api_member *member =
            strcmp(api_string(api, each->name), param) == 0
                ? api_find_member(api, api_type(api, each->type), value)
                : NULL;
        if (member)
            return api_string(api, member->name);
    }
    return text_format("%d", value);
}

const char *form_text(const struct process *process, const struct form *form) {
    const char *place = stack_place(process, form->stack, NULL);
    const char *text = form_name(process, form);
    if (form->type >= 0)
        text =
            text_format("%s(%s of %s%s%s)", text, text_count(form->count),
                        form_enum(process, form, "datatype", form->type),
                        form->reduction >= 0
                            ? text_format(", %s", form_enum(process, form, "op", form->reduction))
                            : "",
                        form->root >= 0 ? text_format(", root %d", form->root) : "");
    return place ? text_format("%s at %s", text, place) : text;
}

int64_t waited_ns(const struct member *member, const struct exchange *operation) {
    const struct process *process = member->state->process;
    bool has_finished =
        member->communicator->was_left ||
        (!process->is_running && !ended_badly(process) && !left_work_stuck(member->state));
    return has_finished ? 0 : MAX(process->end_ns - operation->call.time_ns, 1);
}

const struct call *last_open_call(const struct state *state) {
    const struct call *found = NULL;
    FOR_EACH (const struct failure, unfinished, state->failures.unfinished)
        if (is_last_call(state, unfinished->call))
            found = unfinished->call;
    return found;
}

static void add_whereabouts(struct finding *finding, const struct state *state, const char *rank) {
    enum { MOST_FRAMES = 6 };
    const struct process *process = state->process;
    struct event_idle idle = {0};
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == EVENT_IDLE)
            idle = read_event_idle(event);
    const char *place = stack_place_in_context(process, idle.stack, NULL);
    if (!idle.stack || !place || idle.time_ns < state->last_attempt_ns)
        return;
    finding_add(finding, "%s after its last GPU call, rank %s's main thread was at %s",
                text_duration(idle.time_ns - state->last_attempt_ns), rank, place);
    g_autoptr(GArray) frames = stack_frames(process, idle.stack);
    const char *chain = frames->len > MOST_FRAMES ? ", ..." : "";
    for (guint i = MIN(frames->len, MOST_FRAMES); i-- > 0;)
        chain = text_format("%s%s%s", i ? ", from " : "",
                            frame_text(&g_array_index(frames, struct frame, i), false), chain);
    if (frames->len > 1)
        finding_add(finding, "its stack: %s", chain);
}

void finding_add_fate(struct finding *finding, const struct state *state, const char *rank) {
    const struct process *process = state->process;
    finding_add(finding, "rank %s (process %d on %s) %s", rank, process->pid, process->host,
                ending_text(process));
    FOR_EACH (const struct event, event, process->events) {
        const char *place = event->kind == EVENT_EXCEPTION
                                ? stack_place(process, read_event_exception(event).stack, NULL)
                                : NULL;
        if (place)
            finding_add(finding, "rank %s raised %s at %s", rank, read_event_exception(event).type,
                        place);
    }
    const struct call *open = last_open_call(state);
    struct call_mark last = open ? call_mark(open) : state->failures.last_work;
    if (last.track)
        finding_add(finding, "rank %s%s %s", rank,
                    open ? " is itself inside" : "'s last GPU work was", mark_text(&last));
    add_whereabouts(finding, state, rank);
}
