// --live: prints a running program's calls on stderr, from a thread, so that a slow terminal holds
// up neither the packing nor signals. Nothing else may use text_format meanwhile.
#pragma once

struct live;

struct live *live_begin(const char *trace);
// Prints what is left.
void live_end(struct live *live);
