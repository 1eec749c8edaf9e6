#include "analyzers/replay/why.h"

#include "analyzers/replay/knobs.h"
#include "analyzers/text/text.h"

#include <math.h>

enum { MOST_CURES = 6, MOST_CHOICES = 4, LARGEST_UNIT = 256 };

struct cure {
    const char *text;
    double size; // of the change
};

struct inquiry {
    const struct plan *plan;
    struct trials *trials;
    GArray *knobs;
    GArray *cures;
    GArray *curing; // the knobs that are enough by themselves
    int64_t deadline_us;
    struct cures *result;
};

// A knob, while another may be held at a new value.
struct probe {
    struct inquiry *inquiry;
    const struct knob *knob, *other;
    int64_t others_value;
};

static bool is_late(struct inquiry *inquiry) {
    return inquiry->result->ran_out_of_time |= g_get_monotonic_time() > inquiry->deadline_us;
}

static bool passes(struct probe probe, int64_t value) {
    struct inquiry *inquiry = probe.inquiry;
    struct trial trial = {.growth = 1};
    knob_turn(inquiry->plan, inquiry->knobs, probe.knob, value, &trial);
    if (probe.other)
        knob_turn(inquiry->plan, inquiry->knobs, probe.other, probe.others_value, &trial);
    struct replay replay = trials_run(inquiry->trials, &trial);
    inquiry->result->trials++;
    return replay.end == REPLAY_RETURNED && !replay.status && !replay.work_status &&
           !replay.overrun_bytes;
}

// The value nearest to the failing one that passes, among those a whole number of units from
// `good`.
static int64_t bisect(struct probe probe, int64_t good, int64_t unit) {
    int64_t bad = MAX(probe.knob->value, 0);
    unit = bad < good ? -unit : unit;
    int64_t near = 0;
    for (int64_t far = (bad - good + unit - (unit < 0 ? -1 : 1)) / unit; far - near > 1;) {
        int64_t middle = near + (far - near) / 2;
        if (passes(probe, good + middle * unit))
            near = middle;
        else
            far = middle;
    }
    return good + near * unit;
}

static const char *joined_text(const char *const *items, unsigned count, const char *last) {
    const char *text = items[0];
    for (unsigned i = 1; i < count; i++)
        text = text_format("%s%s%s", text, i + 1 < count ? ", " : last, items[i]);
    return text;
}

static const char *statement(const struct knob *knob, const char *condition, const char *now) {
    return text_format("%s %s %s (%s %s)", joined_text(knob->names, knob->count, " and "),
                       knob->count > 1 ? "are" : "is", condition,
                       knob->count > 1 ? "they are" : "it is", now);
}

// Each word of the condition has been tried: a bound on both sides, and a multiple twice over.
static struct cure describe_size(struct probe probe, int64_t good) {
    const struct knob *knob = probe.knob;
    int64_t away = good > knob->value ? 1 : -1;
    int64_t unit = 1;
    while (unit <= LARGEST_UNIT && good % unit == 0 &&
           !(good + 3 * away * unit > 0 && passes(probe, good + away * unit) &&
             passes(probe, good + 3 * away * unit)))
        unit *= 2;
    bool is_range = unit <= LARGEST_UNIT && good % unit == 0;
    int64_t nearest = is_range ? bisect(probe, good, unit) : good;
    const char *bound = text_format("at %s %s", away > 0 ? "least" : "most", text_count(nearest));
    const char *multiple =
        text_format("%s of %s", knob->count > 1 ? "multiples" : "a multiple", text_count(unit));
    double distance = fabs((double)nearest - (double)knob->value);
    const char *condition = !is_range   ? text_count(good)
                            : unit == 1 ? bound
                            : distance < (double)unit && knob->value > 0
                                ? multiple
                                : text_format("%s and %s", multiple, bound);
    // More workspace changes nothing about the result, and less of any size does.
    double size = knob->kind == KNOB_BYTES && away > 0
                      ? 0.01
                      : distance / MAX(fabs((double)nearest), fabs((double)knob->value));
    return (struct cure){statement(knob, condition, text_count(knob->value)),
                         size + (away < 0 ? 0.5 : 0)};
}

static struct cure describe_alignment(struct probe probe, int64_t aligned) {
    int64_t now = probe.knob->value & -probe.knob->value;
    int64_t unit = 2 * now;
    while (unit < LARGEST_UNIT && !passes(probe, aligned + unit))
        unit *= 2;
    return (struct cure){statement(probe.knob, text_format("aligned to %s bytes", text_count(unit)),
                                   text_format("aligned to %s", text_count(now))),
                         0};
}

static const char *choice_text(struct probe probe, int64_t value) {
    const struct api *api = probe.inquiry->plan->api;
    const struct api_member *member = api_find_member(api, probe.knob->type, value);
    return member ? api_string(api, member->name) : text_count(value);
}

static struct cure describe_choice(struct probe probe, int64_t good) {
    g_autoptr(GArray) values =
        knob_candidates(probe.inquiry->plan, probe.inquiry->knobs, probe.knob, false);
    const char *names[MOST_CHOICES + 1] = {choice_text(probe, good)};
    unsigned count = 1;
    for (unsigned i = 0; !probe.other && i < values->len && count <= MOST_CHOICES; i++) {
        int64_t value = g_array_index(values, int64_t, i);
        if (value != good && passes(probe, value))
            names[count++] = choice_text(probe, value);
    }
    names[MOST_CHOICES] = "others";
    return (struct cure){statement(probe.knob, joined_text(names, count, " or "),
                                   choice_text(probe, probe.knob->value)),
                         1};
}

static struct cure describe(struct probe probe, int64_t good) {
    switch (probe.knob->kind) {
    case KNOB_ALIGNMENT:
        return describe_alignment(probe, good);
    case KNOB_NULL:
        return (struct cure){statement(probe.knob, "device memory", "NULL"), 0};
    case KNOB_CHOICE:
        return describe_choice(probe, good);
    default:
        return describe_size(probe, good);
    }
}

static bool is_cured(const struct inquiry *inquiry, const struct knob *knob) {
    for (unsigned i = 0; i < inquiry->curing->len; i++)
        if (knobs_overlap(&g_array_index(inquiry->curing, struct knob, i), knob))
            return true;
    return false;
}

static void try_each(struct inquiry *inquiry, const GArray *knobs) {
    for (unsigned i = 0; i < knobs->len; i++) {
        struct probe probe = {.inquiry = inquiry, .knob = &g_array_index(knobs, struct knob, i)};
        if (is_cured(inquiry, probe.knob))
            continue;
        g_autoptr(GArray) values =
            knob_candidates(inquiry->plan, inquiry->knobs, probe.knob, false);
        for (unsigned at = 0; at < values->len && !is_late(inquiry); at++) {
            if (!passes(probe, g_array_index(values, int64_t, at)))
                continue;
            struct cure cure = describe(probe, g_array_index(values, int64_t, at));
            cure.size *= probe.knob->count;
            g_array_append_val(inquiry->cures, cure);
            g_array_append_vals(inquiry->curing, probe.knob, 1);
            break;
        }
    }
}

static void try_pair(struct inquiry *inquiry, const struct knob *first, const struct knob *second) {
    g_autoptr(GArray) firsts = knob_candidates(inquiry->plan, inquiry->knobs, first, true);
    g_autoptr(GArray) seconds = knob_candidates(inquiry->plan, inquiry->knobs, second, true);
    for (unsigned i = 0; i < firsts->len * seconds->len && !is_late(inquiry); i++) {
        int64_t value = g_array_index(firsts, int64_t, i / seconds->len);
        struct probe probe = {inquiry, first, second,
                              g_array_index(seconds, int64_t, i % seconds->len)};
        if (!passes(probe, value))
            continue;
        struct cure one = describe(probe, value);
        struct cure other =
            describe((struct probe){inquiry, second, first, value}, probe.others_value);
        struct cure both = {text_format("%s, and %s", one.text, other.text), one.size + other.size};
        g_array_append_val(inquiry->cures, both);
        return;
    }
}

// Choices have the most values, so their pairs come last.
static void try_pairs(struct inquiry *inquiry, const GArray *knobs) {
    const struct knob *all = (const struct knob *)knobs->data;
    for (int choices = 0; choices <= 2 && !inquiry->cures->len; choices++)
        for (unsigned j = 1; j < knobs->len && inquiry->cures->len < MOST_CURES; j++)
            for (unsigned i = 0; i < j && !is_late(inquiry); i++)
                if ((all[i].kind == KNOB_CHOICE) + (all[j].kind == KNOB_CHOICE) == choices &&
                    !knobs_overlap(&all[i], &all[j]))
                    try_pair(inquiry, &all[i], &all[j]);
}

static int compare_cures(const void *first, const void *second) {
    return COMPARE(((const struct cure *)first)->size, ((const struct cure *)second)->size);
}

struct cures find_cures(const struct plan *plan, unsigned seconds) {
    struct cures result = {.texts = g_ptr_array_new()};
    g_autoptr(GArray) knobs = knobs_of(plan);
    g_autoptr(GArray) joined = knobs_joined(knobs);
    g_autoptr(GArray) cures = g_array_new(FALSE, FALSE, sizeof(struct cure));
    g_autoptr(GArray) curing = g_array_new(FALSE, FALSE, sizeof(struct knob));
    struct inquiry inquiry = {plan,   trials_new(plan, seconds),
                              knobs,  cures,
                              curing, g_get_monotonic_time() + (int64_t)seconds * G_USEC_PER_SEC,
                              &result};
    result.unchanged = trials_run(inquiry.trials, &(struct trial){.growth = 1});
    if (result.unchanged.end == REPLAY_RETURNED && result.unchanged.status) {
        try_each(&inquiry, knobs);
        try_each(&inquiry, joined);
        try_pairs(&inquiry, knobs);
    }
    trials_free(inquiry.trials);
    g_array_sort(cures, compare_cures);
    for (unsigned i = 0; i < MIN(cures->len, MOST_CURES); i++)
        g_ptr_array_add(result.texts, (void *)g_array_index(cures, struct cure, i).text);
    return result;
}
