// Hands out the batches of some tracks. Another thread reads ahead, if a core is free for it.
#pragma once

#include "tracer/read/batch.h"

struct feed;

struct feed *feed_new(const GPtrArray *tracks);
// The next batch of the track at this place among them, valid until its next is taken; or NULL.
const struct batch *feed_take(struct feed *feed, unsigned place);
void feed_free(struct feed *feed);
