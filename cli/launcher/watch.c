#include "cli/launcher/watch.h"

#include "analyzers/model/follower.h"
#include "analyzers/output/findings.h"
#include "analyzers/rules/rules.h"
#include "analyzers/rules/suspects.h"
#include "cli/common/cli.h"
#include "cli/common/terminal.h"
#include "cli/launcher/helper.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAID_FILE "watched-" // then the tag
#define SECOND_NS INT64_C(1000000000)

// Each task rests this many times as long as it worked, which makes under 5% of a core in all.
enum { LOOK_REST = 90, DIAGNOSIS_REST = 35 };

struct watch {
    struct follower *follower;
    int said; // a file with the keys of the findings that have been printed
    int64_t limit_ns;
    int64_t followed_ns; // how long all of the follower's turns have taken
};

struct task {
    bool (*run)(const struct watch *watch);
    int64_t rest, due_ns, took_ns;
};

static pid_t fork_bound(void) {
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        _exit(0);
    return pid;
}

static int64_t now_ns(void) {
    return g_get_monotonic_time() * 1000;
}

// This reads no calls, so it is quick however long the run is.
static bool has_stall(const struct watch *watch) {
    FOR_EACH (const struct process, process, watch->follower->trace->processes) {
        struct state *state = state_new(process, HISTORY_NONE);
        bool has = state->progress.fault.status;
        FOR_EACH (const struct busy_stream, stream, state->progress.streams)
            has |= stall_ns(process, stream) >= watch->limit_ns;
        state_free(state);
        if (has && process->is_running)
            return true;
    }
    return false;
}

static bool is_forecast(const struct finding *finding) {
    return finding->rule == RULE_LEAK && finding->severity == SEVERITY_NOTE && finding->is_notable;
}

static bool is_worth_saying(const struct watch *watch, const struct finding *finding) {
    if (finding->rule != RULE_UNFINISHED_CALL || !finding->process->is_running)
        return finding->severity != SEVERITY_NOTE || is_forecast(finding);
    return finding->process->end_ns - finding->time_ns >= watch->limit_ns;
}

// A finding's words change with its counts and times, and a group's with the rank that speaks.
static const char *key_of(const struct finding *finding) {
    const char *place = stack_place(finding->process, finding->stack, finding->kernel);
    return text_format("%s %s %x %" G_GUINT64_FORMAT "\n", rules[finding->rule].id,
                       finding->is_about_a_group ? "job" : base_name(finding->process->stem),
                       g_str_hash(place ? place : ""),
                       finding->rule == RULE_UNFINISHED_CALL ? finding->launch.number
                                                             : is_forecast(finding));
}

static bool say_news(const struct watch *watch) {
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(watch->said, FALSE, NULL);
    g_autoptr(GPtrArray) findings = diagnose(follower_finish(watch->follower));
    g_autoptr(GPtrArray) news = g_ptr_array_new();
    FOR_EACH (struct finding, finding, findings) {
        const char *key = key_of(finding);
        if (!is_worth_saying(watch, finding) ||
            (file && g_mapped_file_get_length(file) &&
             memmem(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), key,
                    strlen(key))))
            continue;
        if (!is_forecast(finding))
            finding->severity = MIN(finding->severity, SEVERITY_WARNING);
        // On a full disk it would be said again and again.
        if (write(watch->said, key, strlen(key)) == (ssize_t)strlen(key))
            g_ptr_array_add(news, finding);
    }
    if (news->len)
        fputc('\n', stderr);
    findings_print(stderr, news, wants_colour(stderr));
    return news->len;
}

static int64_t processor_ns(void) {
    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    const struct timeval parts[] = {own.ru_utime, own.ru_stime, children.ru_utime,
                                    children.ru_stime};
    int64_t sum = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        sum += parts[i].tv_sec * SECOND_NS + parts[i].tv_usec * 1000;
    return sum;
}

// A diagnosis follows calls that are not settled yet, so it gets a copy of the follower: it runs in
// a process of its own.
static bool run_task(struct task *task, struct watch *watch) {
    int64_t start_ns = now_ns();
    int64_t used_ns = processor_ns();
    int status = 0;
    if (task->run == say_news) {
        follower_advance(watch->follower, NULL);
        watch->followed_ns += now_ns() - start_ns;
    }
    pid_t pid = fork_bound();
    if (pid == 0)
        _exit(!follower_wake(watch->follower, NULL) && task->run(watch));
    if (pid > 0)
        waitpid(pid, &status, 0);
    task->took_ns = now_ns() - start_ns;
    task->due_ns = now_ns() + MAX((processor_ns() - used_ns) * task->rest, SECOND_NS / 2);
    return WIFEXITED(status) && WEXITSTATUS(status);
}

static _Noreturn void keep_watch(const struct program *program) {
    const char *path =
        text_format("%s/" SAID_FILE "%s", program->destination.directory, program->destination.tag);
    struct watch watch = {follower_new(program->destination.directory),
                          .said = open(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW, 0600)};
    struct task look = {has_stall, LOOK_REST, 0, 0};
    struct task diagnosis = {say_news, DIAGNOSIS_REST, now_ns() + SECOND_NS, 0};
    if (watch.said < 0) {
        complain("--watch is off: cannot write %s", path);
        _exit(0);
    }
    // Of a job's launchers one watches, and another takes over when it ends.
    flock(watch.said, LOCK_EX);
    for (bool had_stall = false;;
         g_usleep((gulong)MAX(MIN(look.due_ns, diagnosis.due_ns) - now_ns(), 0) / 1000)) {
        // The diagnosis is begun so early that it is ready at the limit.
        int64_t takes_ns = MAX(diagnosis.took_ns, watch.follower->must_reread * watch.followed_ns);
        watch.limit_ns = MAX(program->watch_ns - takes_ns, MAX(program->watch_ns / 2, SECOND_NS));
        bool has_stalled = now_ns() >= look.due_ns ? run_task(&look, &watch) : had_stall;
        if ((has_stalled && !had_stall) || now_ns() >= diagnosis.due_ns)
            run_task(&diagnosis, &watch);
        had_stall = has_stalled;
    }
}

pid_t watch_begin(const struct program *program) {
    pid_t pid = fork_bound();
    if (pid != 0)
        return pid;
    close(HELPER_SOCKET);
    prctl(PR_SET_NAME, "cutrace-watch");
    keep_watch(program);
}

void watch_end(pid_t watcher) {
    if (watcher > 0 && kill(watcher, SIGKILL) == 0)
        waitpid(watcher, NULL, 0);
}
