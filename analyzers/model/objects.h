// Handles, descriptors, streams and the like: whether each exists, and what it was set to.
#pragma once

#include "analyzers/model/evaluate.h"

struct property {
    int64_t key;
    value_t value;
};

struct object {
    int64_t kind;
    uint64_t handle;
    struct call_mark created, destroyed; // `destroyed` is empty while it exists
    uint64_t context;                    // the device or context that was current at its creation
    struct property *properties;
    unsigned property_count, property_capacity;
    const struct call *deferred;      // has the properties that are not among those; or NULL
    const struct call *setter;        // the last call that gave it several properties, or NULL
    const struct call *failed_setter; // if the last attempt to set it failed
    struct tensors *tensors;          // of a cuDNN backend descriptor, or NULL
    struct history *history;          // or NULL
    bool has_changed;                 // in the call being followed
};

struct objects *objects_new(void);
void objects_free(struct objects *objects);
void objects_forget_all(struct objects *objects);

struct object *objects_find(const struct objects *objects, int64_t kind, uint64_t handle);
// The one that the clause's first operand names, or NULL.
struct object *objects_of_clause(const struct objects *objects, const struct call *call,
                                 const struct clause *clause);

// Those that the call being followed has made or changed, if the state keeps histories; or NULL.
GPtrArray *objects_changed(const struct objects *objects);
// For a change that another tracker follows.
void objects_note_change(struct objects *objects, int64_t kind, uint64_t handle);

// UNKNOWN unless the object exists and has the property.
__attribute__((pure)) value_t objects_property(const struct objects *objects, int64_t kind,
                                               uint64_t handle, value_t key);
value_t object_get(const struct object *object, int64_t key);
void object_set(struct object *object, int64_t key, value_t value);

void object_forget_properties(struct object *object);

// Kinds of object, and keys of properties, that the model itself knows of.
extern struct well_known {
    int64_t stream, event, context, graph;
    int64_t device, factor_bytes;
} well_known;

// The key of an annotations' property.
int64_t property_named(const char *name);

// Fills in the call's `factor_bytes`, if one of its descriptors decides that.
void objects_size_factors(const struct objects *objects, const struct call *call);
// The same, for a reader that has no model: it follows only as much as that needs.
void objects_follow_factors(struct objects *objects, const struct call *call);
