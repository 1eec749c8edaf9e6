#include "analyzers/model/sequence.h"

enum { MOST_RECENT = 128, MOST_FORMS = 1 << 21 };

void sequence_clear(struct sequence *sequence) {
    g_clear_pointer(&sequence->forms, g_array_unref);
    g_clear_pointer(&sequence->recent, g_array_unref);
}

static void add_recent(struct sequence *sequence, const struct exchange *operation) {
    if (G_UNLIKELY(!sequence->recent))
        sequence->recent = g_array_new(FALSE, FALSE, sizeof *operation);
    GArray *ring = sequence->recent;
    if (ring->len < MOST_RECENT) {
        g_array_append_vals(ring, operation, 1);
        return;
    }
    uint64_t since_start = operation->number - g_array_index(ring, struct exchange, 0).number;
    g_array_index(ring, struct exchange, since_start % MOST_RECENT) = *operation;
}

void sequence_add(struct sequence *sequence, const struct exchange *operation, uint16_t form) {
    if (G_UNLIKELY(!sequence->forms))
        sequence->forms = g_array_new(FALSE, FALSE, sizeof form);
    if (G_UNLIKELY(sequence->forms->len == MOST_FORMS))
        g_array_remove_range(sequence->forms, 0, MOST_FORMS / 2);
    g_array_append_val(sequence->forms, form);
    sequence->count++;
    add_recent(sequence, operation);
}

void sequence_forget(struct sequence *sequence) {
    const struct exchange *found = sequence_until(sequence, INT64_MAX);
    struct exchange latest = {sequence->count, .call = found ? found->call : (struct call_mark){0}};
    sequence_clear(sequence);
    if (latest.call.track)
        add_recent(sequence, &latest);
}

const struct exchange *sequence_from(const struct sequence *sequence, uint64_t number) {
    const struct exchange *found = NULL;
    for (guint i = 0; sequence->recent && number <= sequence->count && i < sequence->recent->len;
         i++) {
        const struct exchange *each = &g_array_index(sequence->recent, struct exchange, i);
        if (each->number >= number && (!found || each->number < found->number))
            found = each;
    }
    return found;
}

const struct exchange *sequence_until(const struct sequence *sequence, int64_t time_ns) {
    const struct exchange *found = NULL;
    for (guint i = 0; sequence->recent && i < sequence->recent->len; i++) {
        const struct exchange *each = &g_array_index(sequence->recent, struct exchange, i);
        if (each->call.time_ns <= time_ns && (!found || each->number > found->number))
            found = each;
    }
    return found;
}
