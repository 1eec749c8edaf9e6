#include "shim/evidence/nvml.h"

#include "shim/base/program_libc.h"
#include "shim/evidence/driver.h"
#include "tracer/format/liveness.h"
#include "tracer/write/clock.h"
#include "tracer/write/event.h"

#include <stdio.h>

enum { MAX_PROCESSES = 128, NAME_BYTES = 32, INTERVAL_NS = 100 * 1000 * 1000 };

struct process_info {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
};

struct memory_info {
    unsigned long long total, free, used;
};

static struct {
    int (*find_device)(const char *bus_id, void **device);
    int (*memory)(void *device, struct memory_info *memory);
    int (*processes[2])(void *device, unsigned *count, struct process_info *processes);
    bool was_tried, is_busy;
    uint64_t asked_ns;
} nvml;

static void load(void) {
    nvml.was_tried = true;
    void *library = program_dlopen("libnvidia-ml.so.1");
    int (*initialise)(void) = library ? program_dlsym(library, "nvmlInit_v2") : NULL;
    if (!initialise || initialise() != 0)
        return;
    nvml.find_device = program_dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    nvml.memory = program_dlsym(library, "nvmlDeviceGetMemoryInfo");
    nvml.processes[0] = program_dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v2");
    nvml.processes[1] = program_dlsym(library, "nvmlDeviceGetGraphicsRunningProcesses_v2");
}

// One thread at a time is in here.
static void note_device(struct thread *thread, int ordinal) {
    static struct process_info found[MAX_PROCESSES];
    static struct note_processes_processes rows[2 * MAX_PROCESSES];
    static char names[2 * MAX_PROCESSES][NAME_BYTES];
    static const char *texts[2 * MAX_PROCESSES];
    char bus_id[32];
    void *device;
    struct memory_info memory;
    if (driver.bus_id(bus_id, sizeof bus_id, ordinal) || nvml.find_device(bus_id, &device) ||
        nvml.memory(device, &memory))
        return;
    size_t listed = 0;
    for (int kind = 0; kind < 2; kind++) {
        unsigned count = MAX_PROCESSES;
        if (!nvml.processes[kind] || nvml.processes[kind](device, &count, found))
            continue;
        for (unsigned i = 0; i < count; i++, listed++) {
            char path[32];
            snprintf(path, sizeof path, "/proc/%u/comm", found[i].pid);
            read_small_file(path, names[listed], NAME_BYTES);
            names[listed][strcspn(names[listed], "\n")] = '\0';
            texts[listed] = names[listed];
            rows[listed].pid = found[i].pid;
            rows[listed].bytes = found[i].bytes > memory.total ? 0 : found[i].bytes;
        }
    }
    NOTE(&thread->track, note_processes, .device = ordinal, .used = memory.total - memory.free,
         .total = memory.total, .processes = rows, .processes_count = listed,
         .names = {.items = texts, .count = listed});
}

void nvml_note_processes(struct thread *thread, int device) {
    if (!driver.bus_id || __atomic_exchange_n(&nvml.is_busy, true, __ATOMIC_ACQUIRE))
        return;
    if (!nvml.was_tried)
        load();
    if (nvml.find_device && nvml.memory && clock_monotonic_ns() - nvml.asked_ns > INTERVAL_NS) {
        for (int each = 0; each < driver.device_count; each++)
            if (device < 0 || each == device)
                note_device(thread, each);
        nvml.asked_ns = clock_monotonic_ns();
    }
    __atomic_store_n(&nvml.is_busy, false, __ATOMIC_RELEASE);
}
