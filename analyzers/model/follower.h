// Builds the model of a trace in turns while it grows, so that little is left to read when a
// diagnosis is wanted. The result is that of reading it all at once: a process is followed from its
// start again whenever later records change what earlier ones meant.
#pragma once

#include "analyzers/model/model.h"

struct follower {
    struct trace *trace;            // at rest between turns
    GHashTable *states, *bookmarks; // by process
    int is_interrupted;             // any thread may set it, to end a turn early
    bool must_reread;               // as of the last turn, finishing would start a process again
};

struct follower *follower_new(const char *path);
// One turn, for the processes with these stems, or all for NULL. It leaves the newest calls.
void follower_advance(struct follower *follower, GHashTable *stems);

// Wakes the trace, as trace_wake does.
char *follower_wake(struct follower *follower, GHashTable *stems);
// Follows the calls that took effect before that time, as far as later records cannot change them.
void follower_follow(struct follower *follower, struct process *process, int64_t until_ns);
// Follows the rest of the woken trace, which becomes the model's, and frees the follower.
struct model *follower_finish(struct follower *follower);
