#include "shim/progress/report.h"

#include "shim/base/catalog.h"
#include "shim/progress/graph.h"

#include <sys/param.h>

#define LEAST_STALL_NS UINT64_C(100000000)

enum {
    // A healthy program with long kernels stalls all the time, so it takes longer and longer.
    STALLS_A_DOUBLING = 256,
    MOST_DOUBLINGS = 4,
    CALLS_AT_STALL = 8,
    CALLS_AT_FAULT = 1400, // as many as a record holds
    CALLS_IN_ALL = 1 << 16,
};

static struct {
    uint64_t stalls, calls_at_fault;
    bool has_fault;
} reports;

static void write_progress(struct queue *queue, uint64_t head, uint64_t asked, uint64_t most) {
    static uint64_t calls[CALLS_AT_FAULT];
    const struct entry *first = queue_entry(queue, head);
    uint64_t waiting = queue_tail(queue) - head;
    uint64_t launches = 0;
    for (uint64_t i = 0; i < waiting; i++)
        launches += queue_entry(queue, head + i)->is_launch;
    for (uint64_t i = 0; i < MIN(waiting, most); i++)
        calls[i] = queue_entry(queue, head + i)->call;
    struct event_progress report = {.queue = queue->number,
                                    .context = (uintptr_t)queue->context,
                                    .stream = (uintptr_t)queue->stream,
                                    .order = queue->order,
                                    .since = queue->sighting.since,
                                    .seen = queue->sighting.seen,
                                    .asked = asked,
                                    .is_certain = executable_is_running_here(first->graph),
                                    .waiting = waiting,
                                    .launches = launches,
                                    .calls = calls,
                                    .calls_count = MIN(waiting, most)};
    for (uint64_t i = 0; i < FINISHED_CALLS; i++)
        report.finished_calls[i] = queue->finished_calls[(queue->head - 1 - i) % FINISHED_CALLS];
    catalog_write(parts_of_event_progress(&report));
    if (first->graph)
        executable_report(first->graph, first->graph_version, queue->number);
}

void report_if_stalled(struct queue *queue) {
    struct sighting *sighting = &queue->sighting;
    uint64_t least = LEAST_STALL_NS << MIN(reports.stalls / STALLS_A_DOUBLING, MOST_DOUBLINGS);
    uint64_t last = MAX(sighting->reported, sighting->since);
    // It is said again now and then, since a full catalog keeps only the newest.
    uint64_t pause = sighting->tail != sighting->reported_tail ? least : last - sighting->since;
    if (reports.has_fault || sighting->seen - last < MAX(pause, least))
        return;
    reports.stalls += !sighting->reported;
    sighting->reported = sighting->seen;
    sighting->reported_tail = sighting->tail;
    write_progress(queue, queue->head, 0, CALLS_AT_STALL);
}

void report_moving(struct queue *queue) {
    if (queue->sighting.reported)
        CATALOG(event_progress, .queue = queue->number);
    queue->sighting.reported = 0;
}

void report_fault(int status) {
    if (!reports.has_fault)
        CATALOG(event_fault, .status = status);
    reports.has_fault = true;
}

void report_at_fault(struct queue *queue) {
    uint64_t tail = queue_tail(queue);
    report_fault(queue->context->fault);
    if (queue->head == tail)
        report_moving(queue);
    if (queue->head == tail || queue->sighting.was_busy_at_fault)
        return;
    queue->sighting.was_busy_at_fault = true;
    queue->sighting.reported = 0;
    // The marks in a graph can still be read, and may show more than the watcher saw.
    uint64_t head = queue->head;
    while (head != tail && !executable_is_running_here(queue_entry(queue, head)->graph))
        head++;
    head = head == tail ? queue->head : head;
    uint64_t most = reports.calls_at_fault < CALLS_IN_ALL ? CALLS_AT_FAULT : CALLS_AT_STALL;
    reports.calls_at_fault += MIN(tail - head, most);
    write_progress(queue, head, queue->context->asked, most);
}

void reports_forget(void) {
    memset(&reports, 0, sizeof reports);
}
