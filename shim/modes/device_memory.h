// Reads device memory for --capture and --check-numerics. All of these need a current context.
#pragma once

#include "kernels/kernels.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How much a process may still store.
extern uint64_t device_memory_budget;

// Waits for the GPU. Returns false if it has faulted.
bool device_memory_wait(void);

// The bytes from the address to the end of its block or allocation, up to 256 MiB; zero if it is in
// none.
uint64_t device_memory_window(uint64_t address);

// These return a blob's id, or zero once the budget is spent.
uint64_t device_memory_store(const void *bytes, size_t size);
uint64_t device_memory_save(uint64_t address, uint64_t size);

// Finds the offset of the first NaN or Inf in each format; all ones where there is none.
bool device_memory_scan(uint64_t address, uint64_t size, uint64_t offsets[FLOAT_FORMATS]);
