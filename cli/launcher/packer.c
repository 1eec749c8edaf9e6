#include "cli/launcher/packer.h"

#include "analyzers/compact/compact.h"
#include "analyzers/text/text.h"
#include "cli/common/cli.h"
#include "cli/launcher/conclusion.h"
#include "cli/launcher/head_start.h"
#include "cli/launcher/launcher_file.h"
#include "cli/launcher/live.h"
#include "cli/launcher/signals.h"
#include "cli/launcher/watch.h"
#include "tracer/format/liveness.h"
#include "tracer/pack/packer.h"
#include "tracer/read/files.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool receive(struct outcome *outcome) {
    return recv(HELPER_SOCKET, outcome, sizeof *outcome, 0) == sizeof *outcome;
}

// Returns whether the launcher is still there. If it was killed, so was the program.
static bool pack_until_over(struct packer *packer, struct head_start *head_start,
                            struct outcome *outcome) {
    struct pollfd launcher = {.fd = HELPER_SOCKET, .events = POLLIN};
    bool is_there = true;
    while (is_there && !outcome->is_over) {
        struct timespec pause = {.tv_nsec = packer_poll(packer) * 1000};
        head_start_poll(head_start, packer);
        is_there = ppoll(&launcher, 1, &pause, NULL) != 1 || receive(outcome);
    }
    if (is_there)
        return true;
    silence_streams(STDERR_FILENO);
    *outcome =
        (struct outcome){outcome->pid, true, SIGKILL, .end_unix_ns = g_get_real_time() * 1000};
    while (process_state((uint64_t)outcome->pid))
        g_usleep((gulong)packer_poll(packer));
    return false;
}

// The driver writes them with the program's umask.
static void protect_core_dumps(const char *trace) {
    g_autoptr(GHashTable) dumps = files_by_stem(trace, CORE_SUFFIX);
    FOR_EACH_VALUE (const GPtrArray, paths, dumps)
        FOR_EACH (const char, path, paths)
            chmod(path, S_IRUSR | S_IWUSR);
}

static _Noreturn void serve(struct program program) {
    pid_t launcher = getppid();
    struct outcome outcome;
    const char *trace = program.destination.directory;
    if (!receive(&outcome))
        _exit(0);
    program.packer = program.packer > 0 ? program.packer : getpid();
    prepare_for_reading();
    pid_t watcher = program.watch_ns && !outcome.is_over ? watch_begin(&program) : -1;
    struct packer *packer = packer_new(trace, program.rings, program.packer, compact_packs);
    struct live *live = program.is_live && !outcome.is_over ? live_begin(trace) : NULL;
    struct head_start head_start = {.follower = follower_new(trace)};
    bool has_launcher = pack_until_over(packer, &head_start, &outcome);
    watch_end(watcher);
    g_clear_pointer(&live, live_end);
    json_t *launch = launch_file_new(&outcome);
    launcher_file_write(&program.destination, launch);
    struct packing packing = packer_finish(packer);
    protect_core_dumps(trace);
    launch_file_add_processes(launch, &program, packing.stems);
    launcher_file_write(&program.destination, launch);
    send(HELPER_SOCKET, "", 1, MSG_NOSIGNAL);
    if (!has_launcher && strcmp(program.rings, trace) != 0)
        rmdir(program.rings);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!has_launcher || getppid() != launcher)
        _exit(0);
    signals_release();
    head_start_end(&head_start);
    json_object_set(launch, "facts", conclude(&program, &outcome, &packing, head_start.follower));
    launcher_file_write(&program.destination, launch);
    exit(0);
}

struct helper packer_start(const struct program *program) {
    struct helper packer = helper_fork(PACKER_NAME, true);
    if (packer.pid == 0)
        serve(*program);
    return packer;
}

void packer_tell(const struct helper *packer, const struct outcome *outcome) {
    send(packer->socket, outcome, sizeof *outcome, MSG_NOSIGNAL);
    if (outcome->is_over && packer->pid > 0)
        kill(packer->pid, SIGCONT);
}

// Returns whether it had finished the trace's files by the time that it ended.
static bool wait_for(struct helper packer, int *status) {
    signals_release();
    bool has_packed = packer.pid > 0 && waitpid(packer.pid, status, 0) == packer.pid &&
                      recv(packer.socket, &(char){0}, 1, MSG_DONTWAIT) == 1;
    close(packer.socket);
    return has_packed;
}

void packer_await(const struct program *program, struct helper packer,
                  const struct outcome *outcome) {
    int status = 0;
    if (!wait_for(packer, &status)) {
        packer = packer_start(program);
        packer_tell(&packer, outcome);
        wait_for(packer, &status);
    }
    if (packer.pid < 0 || WIFSIGNALED(status))
        complain("the diagnosis %s; try: cutrace diagnose %s",
                 packer.pid < 0 ? "could not be started"
                                : text_format("was killed by %s", text_signal(WTERMSIG(status))),
                 text_shell(program->destination.directory));
}

// The packer that a process without one starts for itself.
int command_packer(int argc, char **argv) {
    // It must hold none of the program's pipes, sockets or devices, nor its directory.
    closefrom(0);
    silence_streams(STDERR_FILENO);
    signals_release();
    if (argc != 2 || chdir("/") != 0)
        return EXIT_USAGE;
    prepare_for_reading();
    packer_attend(argv[1], compact_packs);
    return 0;
}
