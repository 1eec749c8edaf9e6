#include "tracer/record/event.h"

#include <string.h>
#include <sys/param.h>

void event_write(struct stream_writer *stream, enum event_kind kind, const struct clock_pair *time,
                 struct event_parts parts) {
    struct event_record *event = (struct event_record *)stream_reserve(stream);
    uint8_t *at = (uint8_t *)(event + 1);
    const uint8_t *end = (uint8_t *)event + RECORD_MAX_BYTES;
    if (time)
        at = mempcpy(at, time, sizeof *time);
    size_t count = MIN(parts.number_count, (size_t)(end - at) / sizeof(uint64_t));
    if (count)
        at = mempcpy(at, parts.numbers, count * sizeof(uint64_t));
    event->numbers = (uint16_t)(count + (time ? 2 : 0));
    for (count = 0; count < parts.text_count && at < end; count++) {
        const char *text = parts.texts[count];
        at = mempcpy(at, text, strnlen(text, (size_t)(end - at) - 1));
        *at++ = '\0';
    }
    event->texts = (uint16_t)count;
    stream_commit(stream, RECORD_EVENT, (uint8_t)kind, at);
}
