#include "tracer/read/event.h"

bool event_parse(const struct record *record, struct event *event) {
    const struct event_record *stored = (const struct event_record *)record;
    if (record->kind != RECORD_EVENT || record->size < sizeof *stored ||
        record->size < sizeof *stored + stored->numbers * sizeof(uint64_t))
        return false;
    const uint8_t *numbers = (const uint8_t *)(stored + 1);
    *event = (struct event){
        record->depth, 0,       stored->numbers,
        stored->texts, numbers, (const char *)numbers + stored->numbers * sizeof(uint64_t)};
    const char *end = (const char *)record + record->size;
    const char *at = event->texts;
    for (size_t i = 0; i < event->text_count; i++, at++)
        if (!(at = memchr(at, '\0', (size_t)(end - at))))
            return false;
    return true;
}

const char *event_text(const struct event *event, size_t index) {
    if (index >= event->text_count)
        return "";
    const char *text = event->texts;
    for (; index; index--)
        text += strlen(text) + 1;
    return text;
}
