#include "cli/launcher/live.h"

#include "analyzers/output/calls.h"
#include "cli/common/terminal.h"

enum { PAUSE_US = 100 * 1000 };

struct live {
    const char *trace;
    struct call_filter filter;
    struct printer *printer;
    GAsyncQueue *stop;
    GThread *thread;
};

static void print_new_calls(struct live *live) {
    g_autofree char *error = NULL;
    struct trace *trace = trace_open(live->trace, &error);
    if (trace) {
        printer_print(live->printer, trace);
        trace_close(trace);
    }
}

static void *keep_printing(void *data) {
    struct live *live = data;
    while (!g_async_queue_timeout_pop(live->stop, PAUSE_US))
        print_new_calls(live);
    return NULL;
}

struct live *live_begin(const char *trace) {
    struct live *live = g_new0(struct live, 1);
    live->trace = trace;
    live->filter = (struct call_filter){.follows = true, .has_colour = wants_colour(stderr)};
    live->printer = printer_new(&live->filter, stderr);
    live->stop = g_async_queue_new();
    live->thread = g_thread_try_new("live", keep_printing, live, NULL);
    return live;
}

void live_end(struct live *live) {
    g_async_queue_push(live->stop, live);
    if (live->thread)
        g_thread_join(live->thread);
    print_new_calls(live);
    printer_free(live->printer);
    g_async_queue_unref(live->stop);
    g_free(live);
}
