#include "tracer/record/event.h"

#include "tracer/format/privacy.h"

#include <string.h>
#include <sys/param.h>

size_t event_write(struct stream_writer *stream, enum event_kind kind,
                   const struct clock_pair *time, struct event_parts parts) {
    struct event_record *event = (struct event_record *)stream_reserve(stream);
    uint8_t *at = (uint8_t *)(event + 1);
    const uint8_t *end = (uint8_t *)event + RECORD_MAX_BYTES;
    if (time)
        at = mempcpy(at, time, sizeof *time);
    size_t count = MIN(parts.number_count, (size_t)(end - at) / sizeof(uint64_t));
    if (count)
        at = mempcpy(at, parts.numbers, count * sizeof(uint64_t));
    event->numbers = (uint16_t)(count + (time ? 2 : 0));
    for (count = 0; count < parts.text_count && end - at >= LEAST_MASKED_BYTES; count++)
        at += copy_masked((char *)at, (size_t)(end - at), parts.texts[count],
                          kind == EVENT_ARGUMENTS && count ? parts.texts[count - 1] : NULL,
                          &(bool){0}) +
              1;
    event->texts = (uint16_t)count;
    stream_commit(stream, RECORD_EVENT, (uint8_t)kind, at);
    return (size_t)(at - (uint8_t *)event);
}
