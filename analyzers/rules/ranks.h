// Ranks and their operations in a finding's words. The texts last until text_release.
#pragma once

#include "analyzers/rules/finding.h"

// At any moment some ranks are ahead, so only a wait this long says anything.
#define WAITED_NS INT64_C(1000000000)

// The number that the user knows it by.
const char *rank_of_process(const struct process *process);
const char *rank_of_member(const struct member *member);
// "rank 2", or "ranks 0, 1, 3", from an array of such numbers, which is sorted.
const char *ranks_text(GPtrArray *ranks);

// "ncclAllReduce(16 × ncclFloat32, ncclSum) at train.py:9 in step"
const char *form_text(const struct process *process, const struct form *form);
const char *form_name(const struct process *process, const struct form *form);
// The name of that parameter's value, or the number.
const char *form_enum(const struct process *process, const struct form *form, const char *param,
                      int value);

// For how long it has been, or was, left with an operation that cannot end.
int64_t waited_ns(const struct member *member, const struct exchange *operation);
// What became of a rank that others wait for.
void finding_add_fate(struct finding *finding, const struct state *state, const char *rank);

// The call that it ended in, or is in; or NULL.
const struct call *last_open_call(const struct state *state);
