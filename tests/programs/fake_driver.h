// What test programs call in fake_driver.c.
#pragma once

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif
int cuInit(unsigned flags);
int cuDeviceGetCount(int *count);
int cuCtxGetDevice(int *device);
int cuMemAlloc_v2(uint64_t *address, size_t size);
int cuMemFree_v2(uint64_t address);
int cuMemsetD8_v2(uint64_t address, unsigned char value, size_t count); // always fails
int cuLaunchKernel(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   void *stream, void **parameters, void **extra);
int cuTexRefSetMipmapLevelClamp(void *texture, float least, float most);
int cuLaunchHostFunc(void *stream, void (*function)(void *), void *argument);
double cuFromTheFuture(int a, int b, int c, int d, int e, int f, int g, int h, double x);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *result);
#ifdef __cplusplus
}
#endif
