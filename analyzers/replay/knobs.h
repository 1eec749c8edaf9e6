// The values in a plan that `replay --why` may vary, as the API description gives them.
#pragma once

#include "analyzers/replay/trials.h"

enum knob_kind {
    KNOB_ALIGNMENT, // its value is the offset in its buffer
    KNOB_NULL,      // its value is whether it has a buffer
    KNOB_BYTES,
    KNOB_NUMBER,
    KNOB_CHOICE,
};

// One value, or several equal ones that change together.
struct knob {
    enum knob_kind kind;
    const struct api_type *type;
    int64_t value;
    unsigned count;
    struct value *places[MAX_EDITS / 2];
    const char *names[MAX_EDITS / 2]; // they last until text_release
};

// Of struct knob, each of one value; those of the call itself first.
GArray *knobs_of(const struct plan *plan);
// Each two equal ones as one knob, and each larger set of equal ones.
GArray *knobs_joined(const GArray *knobs);
bool knobs_overlap(const struct knob *a, const struct knob *b);

// The values to try, the nearest first; of int64_t. With `is_brief`, only the few likeliest.
GArray *knob_candidates(const struct plan *plan, const GArray *knobs, const struct knob *knob,
                        bool is_brief);
// Adds the change to the trial.
void knob_turn(const struct plan *plan, const GArray *knobs, const struct knob *knob, int64_t value,
               struct trial *trial);
