// The shim's one thread. Once the driver has noticed a fault, no event can be read any more; so
// this keeps asking how far each stream has got, and reports the last that it saw.
#pragma once

#include <stdbool.h>

extern int watcher_is_asleep; // or not there

// Returns false if it could not be started.
bool watcher_wake(void);

// Between these it makes no call to the driver. They nest.
void watcher_pause(void);
void watcher_resume(void);
// In place of that, for good.
void watcher_stop(void);

// Waits a little for all work of the context to end. Returns whether it has.
struct context;
bool watcher_sees_idle(const struct context *context);

// A call of the program's has returned a fault, and the program may be about to abort.
void watcher_report_fault(int status);

void watcher_forget(void);
