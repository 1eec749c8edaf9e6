// Cuts a finished trace as --max-size would, after a share of each process's calls.
// usage: cut_trace TRACE PERCENT

#include "analyzers/compact/compact.h"
#include "tracer/read/cursor.h"
#include "tracer/read/files.h"

#include <stdio.h>
#include <unistd.h>

static int64_t time_after(const struct process *process, long percent) {
    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(int64_t));
    struct cursor *cursor = cursor_new(process->call_tracks, ORDER_OF_EFFECT);
    for (const struct call *call; (call = cursor_next(cursor));)
        g_array_append_vals(times, &(int64_t){call_effect_ns(call)}, 1);
    cursor_free(cursor);
    size_t at = times->len * (size_t)percent / 100;
    return at < times->len ? g_array_index(times, int64_t, at) : INT64_MAX;
}

int main(int argc, char **argv) {
    char *error = NULL;
    struct trace *trace = argc == 3 ? trace_open(argv[1], &error) : NULL;
    if (!trace)
        return 2;
    g_autoptr(GHashTable) packs = files_by_stem(trace->path, PACK_SUFFIX);
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    FOR_EACH (const struct process, process, trace->processes) {
        const GPtrArray *own = g_hash_table_lookup(packs, process->stem);
        own = own ? own : none;
        if (compact_process(process, time_after(process, strtol(argv[2], NULL, 10)), own,
                            UINT64_MAX))
            return 1;
        FOR_EACH (const char, pack, own)
            unlink(pack);
    }
    trace_close(trace);
    return 0;
}
