#include "analyzers/output/timeline.h"

#include "analyzers/text/text.h"

#include <stdio.h>

enum { STEPS = 1000, COLUMNS = 64, ROWS = 6 };

struct tracker {
    struct timeline timeline;
    bool has_begun;
    int64_t step_end_ns, last_call_ns;
    uint64_t bytes, highest_bytes; // as last seen, and of `highest`; with the blocks counted again
    struct sample highest;         // of the step under way
    int64_t changed_ns;            // when, in that step, it last changed; or -1
};

static void clear_sample(void *sample) {
    g_clear_pointer(&((struct sample *)sample)->shares, g_array_unref);
}

static void free_tracker(void *data) {
    struct tracker *tracker = data;
    g_array_unref(tracker->timeline.samples);
    clear_sample(&tracker->highest);
    g_free(tracker);
}

static struct sample sample_of(const struct state *state, int64_t time_ns) {
    struct sample sample = {time_ns, memory_now(&state->memory),
                            g_array_new(FALSE, FALSE, sizeof(struct share))};
    FOR_EACH_VALUE (const struct holder, holder, state->memory.holders.by_site.all)
        if (holder->bytes && (is_on_device(holder->kind) || holder->kind == MEMORY_BLOCK))
            g_array_append_vals(sample.shares, &(struct share){holder, holder->bytes}, 1);
    return sample;
}

static void end_step(struct tracker *tracker, const struct state *state) {
    if (tracker->highest.shares && tracker->highest_bytes > tracker->bytes)
        g_array_append_val(tracker->timeline.samples, tracker->highest);
    else
        clear_sample(&tracker->highest);
    tracker->highest = (struct sample){0};
    tracker->highest_bytes = 0;
    if (tracker->changed_ns >= 0) {
        struct sample last = sample_of(state, tracker->changed_ns);
        g_array_append_val(tracker->timeline.samples, last);
    }
    tracker->changed_ns = -1;
}

static void watch(const struct state *state, const struct call *call, void *trackers) {
    static _Thread_local struct tracker *tracker;
    if (!tracker)
        tracker = g_hash_table_lookup(trackers, state->process);
    struct timeline *timeline = &tracker->timeline;
    uint64_t bytes = memory_now(&state->memory) + state->memory.holders.peaks[PEAK_OF_BLOCKS].now;
    if (tracker->has_begun && bytes != tracker->bytes) {
        tracker->bytes = bytes;
        tracker->changed_ns = tracker->last_call_ns;
        // A sample visits every holder, so only a rise that would show takes a new one.
        if (bytes > tracker->highest_bytes + tracker->highest_bytes / 200) {
            tracker->highest_bytes = bytes;
            clear_sample(&tracker->highest);
            tracker->highest = sample_of(state, tracker->last_call_ns);
        }
    }
    if (!call) {
        end_step(tracker, state);
        timeline->to_ns = MAX(tracker->last_call_ns, timeline->from_ns) + 1;
        tracker = NULL;
        return;
    }
    // What --max-size has kept is not how things went.
    if (call->number <= call->track->cut)
        return;
    tracker->last_call_ns = MAX(tracker->last_call_ns, call_effect_ns(call));
    if (!tracker->has_begun)
        timeline->from_ns = tracker->last_call_ns;
    tracker->has_begun = true;
    if (tracker->last_call_ns >= tracker->step_end_ns) {
        const struct process *process = state->process;
        int64_t end_ns = MAX(process->end_ns, process_time_ns(process, process->last_clock.ticks));
        end_step(tracker, state);
        // The end is not always known, so the steps grow if the calls go on past it.
        tracker->step_end_ns = tracker->last_call_ns +
                               (MAX(end_ns, tracker->last_call_ns) - timeline->from_ns) / STEPS + 1;
    }
}

struct model *model_with_timelines(struct trace *trace, GHashTable **timelines) {
    *timelines = g_hash_table_new_full(NULL, NULL, NULL, free_tracker);
    FOR_EACH (struct process, process, trace->processes) {
        struct tracker *tracker = g_new0(struct tracker, 1);
        tracker->timeline.samples = g_array_new(FALSE, FALSE, sizeof(struct sample));
        tracker->changed_ns = -1;
        g_array_set_clear_func(tracker->timeline.samples, clear_sample);
        g_hash_table_insert(*timelines, process, tracker);
    }
    return model_build_watching(trace, watch, *timelines);
}

uint64_t timeline_highest(const struct timeline *timeline, int64_t from_ns, int64_t to_ns) {
    uint64_t highest = 0;
    for (unsigned i = 0; i < timeline->samples->len; i++) {
        const struct sample *sample = &g_array_index(timeline->samples, struct sample, i);
        if (sample->time_ns < to_ns)
            highest = sample->time_ns < from_ns ? sample->bytes : MAX(highest, sample->bytes);
    }
    return highest;
}

void timeline_print(const struct timeline *timeline) {
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    uint64_t peak = timeline_highest(timeline, INT64_MIN, INT64_MAX);
    double width_ns = (double)(timeline->to_ns - timeline->from_ns) / COLUMNS;
    bool is_plain = !g_get_charset(NULL);
    for (int row = ROWS; peak && row-- > 0;) {
        printf("%11s |", row == ROWS - 1 ? text_bytes(peak) : row ? "" : "0");
        for (int column = 0; column < COLUMNS; column++) {
            uint64_t bytes =
                timeline_highest(timeline, timeline->from_ns + (int64_t)(column * width_ns),
                                 timeline->from_ns + (int64_t)((column + 1) * width_ns) + 1);
            int eighths =
                (int)((double)bytes / (double)peak * ROWS * 8 + (bytes ? 0.99 : 0)) - 8 * row;
            fputs(is_plain ? (eighths > 4   ? "#"
                              : eighths > 0 ? "_"
                                            : " ")
                           : blocks[CLAMP(eighths, 0, 8)],
                  stdout);
        }
        putchar('\n');
    }
    if (peak)
        printf("%13s%-*s%*s\n\n", "", COLUMNS / 2, text_duration(timeline->from_ns), COLUMNS / 2,
               text_duration(timeline->to_ns));
}
