// --kernels: the GPU's own times of kernels, copies and fills, from CUPTI's activity records.
#pragma once

#include "shim/thread.h"

// Once the driver works. Loads the CUPTI that goes with the program, or says why it cannot. `major`
// is the release of CUDA to go by if no runtime is loaded.
void cupti_start(unsigned major);
// After a recorded call that may have queued work: notes the numbers that CUPTI gave that work.
void cupti_note_work(struct thread *thread);
// Has CUPTI hand over what it holds.
void cupti_flush(void);
