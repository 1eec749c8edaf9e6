// The driver's functions that marks are made and read with. All are documented.
#pragma once

#include "shim/base/object.h"

// CUDA_KERNEL_NODE_PARAMS
struct kernel_node {
    void *function;
    unsigned shape[7];
    void **parameters;
    void *extra, *kernel, *context;
};

// Those in the first group are all there. One of the others is NULL if the driver is too old.
extern struct cuda {
    int (*create_event)(void **event, unsigned flags);
    int (*record_event)(void *event, void *stream);
    int (*query_event)(void *event);
    int (*is_capturing)(void *stream, int *status);
    int (*exchange_capture_mode)(int *mode);
    int (*stream_context)(void *stream, void **context);
    int (*stream_flags)(void *stream, unsigned *flags);
    int (*current_context)(void **context);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*primary_state)(int device, unsigned *flags, int *is_active);
    int (*register_memory)(void *start, size_t size, unsigned flags);
    int (*device_address)(uint64_t *address, void *host, unsigned flags);
    int (*graph_nodes)(void *graph, void **nodes, size_t *count);
    int (*node_type)(void *node, int *type);
    int (*dependencies)(void *node, void **nodes, size_t *count);
    int (*child_graph)(void *node, void **graph);
    int (*add_edges)(void *graph, void *const *from, void *const *to, size_t count);
    int (*remove_edges)(void *graph, void *const *from, void *const *to, size_t count);
    int (*destroy_node)(void *node);
    int (*add_kernel_node)(void **node, void *graph, void *const *dependencies, size_t count,
                           const struct kernel_node *parameters);
    int (*load_module)(void **module, const void *image);
    int (*module_function)(void **function, void *module, const char *name);

    int (*capture_info)(void *stream, int *status, uint64_t *id, void **graph, void *const **nodes,
                        size_t *count);
    int (*capture_info_with_data)(void *stream, int *status, uint64_t *id, void **graph,
                                  void *const **nodes, const uint64_t **data, size_t *count);
    int (*dependencies_with_data)(void *node, void **nodes, uint64_t *data, size_t *count);
    int (*kernel_node)(void *node, struct kernel_node *parameters);

    int (*green_context)(void **context, void *green);
} cuda;

// Returns whether the driver has all of the first group.
bool cuda_find_functions(const struct object *driver);

// Between these the calling thread cannot spoil a graph capture. The first returns what the second
// takes.
int cuda_relax(void);
void cuda_restore(int capture_mode);
