#include "tracer/read/event.h"

bool event_parse(const struct record *record, struct event *event) {
    const struct event_record *stored = (const struct event_record *)record;
    if (record->kind != RECORD_EVENT || record->size < sizeof *stored ||
        record->size < sizeof *stored + stored->numbers * sizeof(uint64_t))
        return false;
    const event_word *numbers = (const event_word *)(stored + 1);
    *event = (struct event){
        record->depth,
        0,
        numbers,
        stored->numbers,
        {.count = stored->texts, .packed = (const char *)(numbers + stored->numbers)}};
    const char *end = (const char *)record + record->size;
    const char *at = event->texts.packed;
    for (size_t i = 0; i < event->texts.count; i++, at++)
        if (!(at = memchr(at, '\0', (size_t)(end - at))))
            return false;
    return true;
}
