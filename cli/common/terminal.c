#include "cli/common/terminal.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_DRAWN_US = 1000 * 1000, REDRAWN_US = 100 * 1000, BAR_CELLS = 30 };

static GPid pager;

static bool is_terminal(int descriptor) {
    return isatty(descriptor) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

bool wants_colour(FILE *file) {
    const char *refusal = g_getenv("NO_COLOR");
    return (is_terminal(fileno(file)) || (pager && file == stdout)) && !(refusal && *refusal);
}

bool output_is_unread(void) {
    return poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) == 1;
}

void pager_begin(void) {
    if (!is_terminal(STDOUT_FILENO))
        return;
    const char *command = g_getenv("CUTRACE_PAGER") ? g_getenv("CUTRACE_PAGER") : g_getenv("PAGER");
    g_autofree char *less = g_find_program_in_path("less");
    command = command ? command : less ? "less" : "";
    if (!*command || strcmp(command, "cat") == 0)
        return;
    // Quit if it fits, pass colour through, and leave it on the screen.
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LESS", "FRX", FALSE);
    const char *arguments[] = {"/bin/sh", "-c", command, NULL};
    int input;
    if (!g_spawn_async_with_pipes(NULL, (char **)arguments, environment, G_SPAWN_DO_NOT_REAP_CHILD,
                                  NULL, NULL, &pager, &input, NULL, NULL, NULL))
        return;
    dup2(input, STDOUT_FILENO);
    close(input);
    // The pager takes Ctrl-C for itself, and would be left with the terminal.
    signal(SIGINT, SIG_IGN);
}

void pager_end(void) {
    if (!pager)
        return;
    close(STDOUT_FILENO);
    waitpid(pager, NULL, 0);
    pager = 0;
}

static struct {
    const struct trace *traces[2];
    uint64_t chunks;
    GThread *thread;
    GAsyncQueue *stop;
} progress;

static void draw(unsigned frame) {
    uint64_t done = 0;
    for (size_t i = 0; i < 2 && progress.traces[i]; i++)
        done += __atomic_load_n(&progress.traces[i]->chunks_read, __ATOMIC_RELAXED);
    char bar[BAR_CELLS + 1] = "";
    unsigned percent = progress.chunks ? (unsigned)MIN(100 * done / progress.chunks, 99) : 0;
    for (unsigned i = 0; i < BAR_CELLS; i++)
        bar[i] =
            (progress.chunks ? i * 100 < percent * BAR_CELLS : i == frame % BAR_CELLS) ? '=' : ' ';
    fprintf(stderr, "\rcutrace: reading [%s]", bar);
    if (progress.chunks)
        fprintf(stderr, " %2u%%", percent);
}

static void *show_progress(void *unused) {
    unsigned frame = 0;
    while (!g_async_queue_timeout_pop(progress.stop, frame ? REDRAWN_US : FIRST_DRAWN_US))
        draw(frame++);
    if (frame)
        fputs("\r\033[K", stderr);
    return unused;
}

void progress_begin(const struct trace *trace, const struct trace *other, unsigned passes) {
    if (!is_terminal(STDERR_FILENO) || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    progress = (__typeof__(progress)){.traces = {trace, other}, .stop = g_async_queue_new()};
    for (size_t i = 0; i < 2 && progress.traces[i]; i++)
        FOR_EACH (const struct track, track, progress.traces[i]->tracks)
            progress.chunks += (uint64_t)passes * track->chunks->len;
    progress.thread = g_thread_try_new("progress", show_progress, NULL, NULL);
}

void progress_end(void) {
    if (progress.thread) {
        g_async_queue_push(progress.stop, &progress);
        g_thread_join(g_steal_pointer(&progress.thread));
    }
    g_clear_pointer(&progress.stop, g_async_queue_unref);
}
