// Reads device memory for --capture and --check-numerics. All of these need a current context.
#pragma once

#include "kernels/kernels.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How much a process may store, and how much of that only for device code and a launch that faults.
extern uint64_t device_memory_budget, device_memory_reserve;

// Waits for the GPU. Returns false if it has faulted.
bool device_memory_wait(void);

// The bytes from the address to the end of its block or allocation, up to 256 MiB; zero if it is in
// none.
uint64_t device_memory_window(uint64_t address);

// Returns a blob's id, or zero once the budget is spent.
uint64_t device_memory_store(const void *bytes, size_t size, bool may_use_reserve);
bool device_memory_is_spent(void);

// A copy on the host, or NULL. It outlasts a fault.
struct device_copy *device_memory_copy(uint64_t address, uint64_t size);
// Stores it as pages, and returns the id of their list or zero. These two accept NULL.
uint64_t device_copy_store(struct device_copy *copy, bool may_use_reserve);
void device_copy_free(struct device_copy *copy);

bool device_memory_read(void *to, uint64_t address, size_t size);

// Finds the offset of the first NaN or Inf in each format; all ones where there is none.
bool device_memory_scan(uint64_t address, uint64_t size, uint64_t offsets[FLOAT_FORMATS]);
