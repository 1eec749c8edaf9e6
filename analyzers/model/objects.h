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
    uint64_t place;                      // the device or context that was current at its creation
    struct property *properties;
    unsigned property_count, property_capacity;
    const struct call *deferred;      // has the properties that are not among those; or NULL
    const struct call *setter;        // the last call that gave it several properties, or NULL
    const struct call *failed_setter; // if the last attempt to set it failed
    struct tensors *tensors;          // of a cuDNN backend descriptor, or NULL
};

struct objects *objects_new(void);
void objects_free(struct objects *objects);
void objects_forget_all(struct objects *objects);

static inline uint64_t object_key(int64_t kind, uint64_t handle) {
    return handle ^ (uint64_t)kind << 55;
}

// By object_key.
GHashTable *objects_all(const struct objects *objects);
struct object *objects_find(const struct objects *objects, int64_t kind, uint64_t handle);
// The one that the clause's first operand names, or NULL.
struct object *objects_of_clause(const struct objects *objects, const struct call *call,
                                 const struct clause *clause);
// A new object, in place of any that had this handle.
struct object *objects_create(struct objects *objects, int64_t kind, uint64_t handle);

// Follows the clauses that create, destroy and set objects.
void objects_apply(struct objects *objects, const struct call *call, uint64_t place);
// The device was reset, which destroys its streams and events and the handles that had any.
void objects_reset(struct objects *objects, const struct call *call, uint64_t place);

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

// The kind of handle that points at this struct, and the key of an annotations' property.
int64_t object_kind_named(const char *name);
int64_t property_named(const char *name);

// Fills in the call's `factor_bytes`, if one of its descriptors decides that.
void objects_size_factors(const struct objects *objects, const struct call *call);
// The same, for a reader that has no model: it follows only as much as that needs.
void objects_follow_factors(struct objects *objects, const struct call *call);
