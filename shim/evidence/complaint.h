// A library's own words about the call that has just failed.
#pragma once

#include "shim/intercept/thread.h"

void complaint_note(struct thread *thread, const struct call_registers *call);
