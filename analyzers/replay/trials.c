#include "analyzers/replay/trials.h"

#include "analyzers/replay/buffers.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// A child frees nothing, and some calls make something each time that they pass.
enum { MOST_PASSES = 150, MOST_TRIALS = 20000 };
enum { GROWTH = 32, LEAST_ROOM = 1 << 30, LEAST_HOST_ROOM = 16 << 20, GUARD_SIZE = 4096 };

struct trials {
    const struct plan *plan;
    unsigned seconds;
    struct replay *shared;
    pid_t child; // or zero
    int socket;
    unsigned runs, passes; // of this child
};

static struct buffer buffer_at(const struct plan *plan, unsigned index) {
    return index == spare_buffer(plan) ? (struct buffer){0}
                                       : g_array_index(plan->buffers, struct buffer, index);
}

static uint64_t size_of(struct buffer buffer) {
    return buffer.end - buffer.start + buffer.overrun;
}

// Zeros are valid as numbers and as indexes.
static void make_buffers(const struct machine *machine, uint64_t *rooms) {
    const struct plan *plan = machine->plan;
    uint64_t free = 0;
    MUST(machine, "cuMemGetInfo_v2", (uintptr_t)&free, (uintptr_t) & (uint64_t){0});
    for (unsigned i = 0; i <= spare_buffer(plan); i++) {
        struct buffer buffer = buffer_at(plan, i);
        uint64_t wanted =
            MAX(GROWTH * size_of(buffer), buffer.is_host ? LEAST_HOST_ROOM : LEAST_ROOM);
        rooms[i] = MAX(size_of(buffer), MIN(wanted, free / 2 / (spare_buffer(plan) + 1)));
        MUST(machine, buffer.is_host ? "cuMemAllocHost_v2" : "cuMemAlloc_v2",
             (uintptr_t)&machine->buffers[i], rooms[i] + GUARD_SIZE);
        MUST(machine, "cuMemsetD8_v2", machine->buffers[i], 0, rooms[i]);
        MUST(machine, "cuMemsetD8_v2", machine->buffers[i] + rooms[i], GUARD_BYTE, GUARD_SIZE);
    }
    MUST(machine, "cuCtxSynchronize", 0);
    buffers_restore(machine);
}

static bool has_room(const struct plan *plan, const uint64_t *rooms, const struct trial *trial) {
    for (unsigned i = 0; plan->uses_gpu && i <= spare_buffer(plan); i++) {
        struct buffer buffer = buffer_at(plan, i);
        if ((double)size_of(buffer) * trial->growth > (double)rooms[i] ||
            (!buffer.is_host && trial->bytes > rooms[i]))
            return false;
    }
    return true;
}

static void check_guards(const struct machine *machine, const uint64_t *rooms) {
    for (unsigned i = 0; i <= spare_buffer(machine->plan); i++) {
        uint8_t guard[GUARD_SIZE];
        memset(guard, GUARD_BYTE, sizeof guard);
        MUST(machine, "cuMemcpy", (uintptr_t)guard, machine->buffers[i] + rooms[i], sizeof guard);
        for (size_t at = 0; at < sizeof guard; at++)
            machine->replay->overrun_bytes += guard[at] != GUARD_BYTE;
    }
}

// A library's own handle is slow to make and holds memory, so it is made once.
static bool makes_library_handle(const struct planned_call *planned) {
    return planned->call->function->flags & FUNCTION_STACK && planned->arguments->len == 1 &&
           call_has_clause(planned->call, CLAUSE_CREATES);
}

static void attempt(const struct machine *machine, const uint64_t *rooms, bool *is_made) {
    const struct plan *plan = machine->plan;
    struct replay *replay = machine->replay;
    for (unsigned i = 0; i + 1 < plan->calls->len; i++) {
        const struct planned_call *planned = &g_array_index(plan->calls, struct planned_call, i);
        int status = is_made[i] ? 0 : make_call(machine, planned);
        if (status) {
            g_snprintf(replay->text, sizeof replay->text,
                       "%s returned %d while the call was being set up", planned->name, status);
            return;
        }
        is_made[i] = makes_library_handle(planned);
    }
    replay->has_reached_call = true;
    replay->status = make_call(machine, plan_target(plan));
    if (plan->uses_gpu && !(replay->work_status = DRIVER(machine, "cuCtxSynchronize", 0)) &&
        !replay->status)
        check_guards(machine, rooms);
    replay->end = REPLAY_RETURNED;
}

// Done twice, it leaves the plan as it was.
static void swap_edits(struct trial *trial) {
    for (struct edit *edit = trial->edits; edit < trial->edits + trial->count; edit++) {
        struct value old = *edit->place;
        *edit->place = edit->value;
        edit->value = old;
    }
}

_Noreturn static void serve(const struct trials *trials, int socket) {
    const struct plan *plan = trials->plan;
    struct machine machine = machine_new(plan, trials->shared);
    uint64_t *rooms = g_new0(uint64_t, plan->buffers->len + 1);
    bool *is_made = g_new0(bool, plan->calls->len);
    prctl(PR_SET_DUMPABLE, 0);
    // Libraries print a complaint for each rejection.
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    alarm(trials->seconds);
    if (plan->uses_gpu) {
        machine_start_gpu(&machine);
        make_buffers(&machine, rooms);
    }
    for (struct trial trial; recv(socket, &trial, sizeof trial, MSG_WAITALL) == sizeof trial;) {
        alarm(trials->seconds);
        swap_edits(&trial);
        if (has_room(plan, rooms, &trial))
            attempt(&machine, rooms, is_made);
        swap_edits(&trial);
        send(socket, "", 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

struct trials *trials_new(const struct plan *plan, unsigned seconds) {
    struct trials trials = {plan, seconds,
                            .shared = mmap(NULL, sizeof(struct replay), PROT_READ | PROT_WRITE,
                                           MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    return g_memdup2(&trials, sizeof trials);
}

static bool start_child(struct trials *trials) {
    int ends[2];
    if (trials->shared == MAP_FAILED || socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        return false;
    fflush(NULL);
    pid_t child = fork();
    close(ends[child != 0]);
    if (child == 0)
        serve(trials, ends[1]);
    if (child < 0)
        close(ends[0]);
    *trials = (struct trials){trials->plan, trials->seconds, trials->shared, MAX(child, 0),
                              .socket = ends[0]};
    return child > 0;
}

// Returns the signal that had ended it, or zero.
static int end_child(struct trials *trials) {
    int status = 0;
    close(trials->socket);
    waitpid(trials->child, &status, 0);
    trials->child = 0;
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

struct replay trials_run(struct trials *trials, const struct trial *trial) {
    if (trials->shared != MAP_FAILED)
        *trials->shared = (struct replay){0};
    if (!trials->child && !start_child(trials))
        return (struct replay){.text = "a process could not be started"};
    bool has_answered = send(trials->socket, trial, sizeof *trial, MSG_NOSIGNAL) == sizeof *trial &&
                        recv(trials->socket, &(char){0}, 1, 0) == 1;
    struct replay replay = *trials->shared;
    trials->passes += replay.end == REPLAY_RETURNED && !replay.status;
    bool is_spent = replay.work_status || replay.overrun_bytes || ++trials->runs == MOST_TRIALS ||
                    trials->passes == MOST_PASSES;
    int signal = !has_answered || is_spent ? end_child(trials) : 0;
    if (signal && !has_answered && replay.has_reached_call) {
        replay.end = signal == SIGALRM ? REPLAY_HUNG : REPLAY_CRASHED;
        replay.status = signal;
    } else if (!has_answered && !*replay.text) {
        g_strlcpy(replay.text, "setting the call up crashed or took too long", sizeof replay.text);
    }
    return replay;
}

void trials_free(struct trials *trials) {
    if (trials->child)
        end_child(trials);
    if (trials->shared != MAP_FAILED)
        munmap(trials->shared, sizeof *trials->shared);
    g_free(trials);
}
