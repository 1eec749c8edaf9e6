// This machine's GPUs.
#pragma once

enum { MAX_ARCHITECTURES = 16 };

struct gpus {
    unsigned driver_version; // 13000 for CUDA 13.0; zero without a driver
    unsigned count;
    unsigned architectures[MAX_ARCHITECTURES]; // the distinct ones; 90 for sm_90
};

// Asks the driver, which it loads by its usual name.
struct gpus gpus_of_this_machine(void);
