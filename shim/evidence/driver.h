// The driver's own functions, for the questions that the shim asks. None of them creates a
// context, waits for the GPU or touches the runtime's last error.
#pragma once

#include "shim/intercept/thread.h"

// Each is NULL until the program has initialised the driver, and if the driver is too old for it.
struct driver {
    int (*current_device)(int *device);
    int (*current_context)(void **context);
    int (*memory_info)(size_t *free, size_t *total);
    int (*bus_id)(char *id, int size, int device);
    int (*pointer_attributes)(unsigned count, int *attributes, void **values, uint64_t address);
    int (*log_position)(unsigned *position, unsigned flags);
    int (*log_read)(unsigned *position, char *text, size_t *size, unsigned flags);
    // For a CUfunction, then for a CUkernel. A launch takes either.
    int (*kernel_name[2])(const char **name, void *kernel);
    int (*kernel_parameter[2])(void *kernel, size_t index, size_t *offset, size_t *size);
    int (*kernel_attribute[2])(int *value, int attribute, void *kernel, int device);
    int device_count;
    const struct object *object;
};

extern struct driver driver;

// After cuInit has succeeded: finds the functions, and records the devices.
void driver_initialised(const struct object *object);
void driver_unloaded(const struct object *object);

// The calling thread's device, or -1.
int driver_current_device(void);

// Notes the new lines of the driver's log, or passes over those that the shim's questions caused.
void driver_log_note(struct thread *thread);
void driver_log_skip(void);
