#include "tracer/write/event.h"

#include "tracer/format/privacy.h"

#include <string.h>
#include <sys/param.h>

size_t event_write(struct track_writer *track, const struct clock_pair *time,
                   struct event_parts parts) {
    struct event_record *event = (struct event_record *)track_reserve(track);
    uint8_t *at = (uint8_t *)(event + 1);
    const uint8_t *end = (uint8_t *)event + RECORD_MAX_BYTES;
    if (time)
        at = mempcpy(at, time, sizeof *time);
    for (size_t i = 0; i < sizeof parts.spans / sizeof *parts.spans; i++) {
        size_t count = MIN(parts.spans[i].count, (size_t)(end - at) / sizeof(uint64_t));
        if (count)
            at = mempcpy(at, parts.spans[i].numbers, count * sizeof(uint64_t));
    }
    event->numbers = (uint16_t)((size_t)(at - (uint8_t *)(event + 1)) / sizeof(uint64_t));
    size_t count = 0;
    for (; count < parts.text_count && end - at >= LEAST_MASKED_BYTES; count++) {
        const char *previous =
            parts.kind == EVENT_ARGUMENTS && count ? parts.texts[count - 1] : NULL;
        const char *text = parts.texts[count] ? parts.texts[count] : "";
        at += copy_masked((char *)at, (size_t)(end - at), text, previous, &(bool){0}) + 1;
    }
    event->texts = (uint16_t)count;
    track_commit(track, RECORD_EVENT, (uint8_t)parts.kind, at);
    return (size_t)(at - (uint8_t *)event);
}
