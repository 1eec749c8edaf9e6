// Writes the progress events. Its callers take turns.
#pragma once

#include "shim/progress/queue.h"

void report_if_stalled(struct queue *queue);
// Takes back what was said of a stall.
void report_moving(struct queue *queue);

// These two say nothing twice.
void report_fault(int status);
void report_at_fault(struct queue *queue);

void reports_forget(void);
