// Where a Python program is while its GPU has nothing to do. It is how a rank that the others wait
// for shows what it was doing, also after it was killed.
#pragma once

#include <stdbool.h>

// For a thread of the program's that queues work.
void idle_meet_thread(void);

// The shim's thread calls these: when there is work, and about once a second while there is none.
// The second returns whether it wants to be called again.
void idle_end(void);
bool idle_look(void);

void idle_forget(void);
