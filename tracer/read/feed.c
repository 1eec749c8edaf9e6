#include "tracer/read/feed.h"

#include "tracer/read/workers.h"

// With many tracks the batches are smaller, and then there is no reading ahead, to bound memory.
enum { SLOTS = 4, MOST_CHUNKS_A_BATCH = 4, CHUNKS_FOR_ALL = 32 };

struct supply {
    struct parser parser;
    struct batch batches[SLOTS];
    bool is_read_ahead, has_ended;
    unsigned made, taken; // batches; the last one taken is still in use
};

struct feed {
    struct supply *supplies;
    unsigned count, chunks;
    GThread *reader;
    GMutex lock;
    GCond changed;
    bool is_closing;
};

// The one that is nearest to running dry.
static struct supply *emptiest_supply(const struct feed *feed) {
    struct supply *found = NULL;
    unsigned fewest = SLOTS - 1;
    for (struct supply *each = feed->supplies; each < feed->supplies + feed->count; each++) {
        if (each->is_read_ahead && !each->has_ended && each->made - each->taken < fewest) {
            found = each;
            fewest = each->made - each->taken;
        }
    }
    return found;
}

static void *read_ahead(void *data) {
    struct feed *feed = data;
    g_mutex_lock(&feed->lock);
    while (!feed->is_closing) {
        struct supply *supply = emptiest_supply(feed);
        if (!supply) {
            g_cond_wait(&feed->changed, &feed->lock);
            continue;
        }
        struct batch *batch = &supply->batches[supply->made % SLOTS];
        g_mutex_unlock(&feed->lock);
        batch_fill(batch, &supply->parser, feed->chunks);
        g_mutex_lock(&feed->lock);
        supply->has_ended = !batch->count;
        supply->made++;
        g_cond_signal(&feed->changed);
    }
    g_mutex_unlock(&feed->lock);
    return NULL;
}

static bool is_long(const struct track *track) {
    return track->chunks->len > SLOTS * MOST_CHUNKS_A_BATCH;
}

struct feed *feed_new(const GPtrArray *tracks) {
    struct feed *feed = g_new0(struct feed, 1);
    feed->supplies = g_new0(struct supply, tracks->len);
    unsigned long_tracks = 0;
    FOR_EACH (const struct track, track, tracks) {
        feed->supplies[feed->count].parser.track = track;
        feed->supplies[feed->count++].is_read_ahead = is_long(track);
        long_tracks += is_long(track);
    }
    feed->chunks = long_tracks ? MIN(CHUNKS_FOR_ALL / long_tracks, MOST_CHUNKS_A_BATCH) : 0;
    if (feed->chunks && workers_are_idle())
        feed->reader = g_thread_try_new("reader", read_ahead, feed, NULL);
    return feed;
}

static void clear_supply(struct supply *supply) {
    for (size_t i = 0; i < SLOTS; i++)
        batch_clear(&supply->batches[i]);
}

const struct batch *feed_take(struct feed *feed, unsigned place) {
    struct supply *supply = &feed->supplies[place];
    struct batch *batch = supply->batches;
    if (feed->reader && supply->is_read_ahead) {
        g_mutex_lock(&feed->lock);
        while (supply->made == supply->taken)
            g_cond_wait(&feed->changed, &feed->lock);
        batch += supply->taken++ % SLOTS;
        g_cond_signal(&feed->changed);
        g_mutex_unlock(&feed->lock);
    } else {
        batch_fill(batch, &supply->parser, 1);
    }
    if (batch->count)
        return batch;
    clear_supply(supply);
    return NULL;
}

void feed_free(struct feed *feed) {
    g_mutex_lock(&feed->lock);
    feed->is_closing = true;
    g_cond_signal(&feed->changed);
    g_mutex_unlock(&feed->lock);
    if (feed->reader)
        g_thread_join(feed->reader);
    for (unsigned i = 0; i < feed->count; i++)
        clear_supply(&feed->supplies[i]);
    g_free(feed->supplies);
    g_free(feed);
}
