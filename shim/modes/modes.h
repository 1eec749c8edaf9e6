// Each reads its option, and registers a mode if that is on.
#pragma once

// --inject and --limit-memory. It says on stderr if a setting is wrong.
void simulation_configure(void);
// --kernels
void cupti_configure(void);
// --capture and --check-numerics
void inspection_configure(void);
// --lttng
void lttng_configure(void);
