#include "cli/launcher/program.h"

#include "analyzers/machine/core_dump.h"
#include "analyzers/machine/processor.h"
#include "analyzers/text/text.h"
#include "cli/common/cli.h"
#include "cli/launcher/packer.h"
#include "cli/launcher/signals.h"
#include "tracer/format/executable.h"
#include "tracer/format/incident.h"
#include "tracer/format/settings.h"
#include "tracer/read/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_AUDIT_PATH = 254, // the loader silently ignores a longer one
};

static const char *find_shim(void) {
    const char *shim = installed_path("lib/libcutrace.so");
    if (access(shim, R_OK) != 0)
        complain("cannot read %s: %s", shim, strerror(errno));
    else if (strchr(shim, ':') || strlen(shim) > MAX_AUDIT_PATH)
        complain("the loader cannot use %s: install cutrace where the path has no colon and at "
                 "most %d bytes",
                 shim, MAX_AUDIT_PATH);
    else
        return shim;
    return NULL;
}

// Shared mappings of network files are slow, and are not coherent when a client dies. Where every
// store needs a new block, a full disk would kill the program with SIGBUS.
static bool is_unfit_for_rings(const char *path) {
    static const uint32_t kinds[] = {
        0x6969 /* NFS */,          0x0bd00bd0 /* Lustre */, 0x47504653 /* GPFS */,
        0x19830326 /* BeeGFS */,   0x00c36400 /* Ceph */,   0xff534d42 /* CIFS */,
        0xfe534d42 /* SMB2 */,     0x65735546 /* FUSE */,   0xaad7aaea /* PanFS */,
        0x18031977 /* Weka */,     0x01021997 /* 9P */,     0x2fc12fc1 /* ZFS */,
        0xca451a4e /* bcachefs */,
    };
    struct statfs system;
    if (statfs(path, &system) != 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    return false;
}

static const char *choose_ring_directory(const char *trace) {
    const char *local = g_getenv("CUTRACE_LOCAL_DIR");
    if (!local && !is_unfit_for_rings(trace))
        return trace;
    if (!local)
        local = is_unfit_for_rings(g_get_tmp_dir()) ? "/dev/shm" : g_get_tmp_dir();
    g_autofree char *absolute = g_canonicalize_filename(local, NULL);
    char *rings = (char *)text_format("%s/cutrace-rings-XXXXXX", absolute);
    return g_mkdtemp_full(rings, 0700) ? rings : trace;
}

// In the process that is about to become the program.
static char **program_environment(const struct program *program, const char *shim) {
    const struct destination *destination = &program->destination;
    const char *auditors = g_getenv("LD_AUDIT");
    if (!auditors || !strstr(auditors, SHIM_NAME))
        auditors = auditors && *auditors ? text_format("%s:%s", shim, auditors) : shim;
    const char *tunables = g_getenv("GLIBC_TUNABLES");
    size_t size = (tunables ? strlen(tunables) : 0) + sizeof TLS_TUNABLE + 32;
    g_autofree char *more_tls = g_malloc(size);
    setting_more_tls(tunables, SPARE_TLS_BYTES, more_tls, size);
    const char *settings[][2] = {
        {"GLIBC_TUNABLES", more_tls},
        {"LD_AUDIT", auditors},
        {NVTX_VARIABLE, g_getenv(NVTX_VARIABLE) ? NULL : shim},
        {"CUTRACE_OUTPUT", destination->directory},
        {"CUTRACE_RINGS", program->rings},
        {"CUTRACE_RUN", program->run},
        {"CUTRACE_PACKER", text_format("%d", MAX(program->packer, 0))},
        {"CUTRACE_FIRST", text_format("%d", getpid())},
        {"CUTRACE_ALL", program->records_all ? "1" : NULL},
        {"CUTRACE_KERNELS", program->times_kernels ? "1" : NULL},
        {"CUTRACE_NO_PROGRESS", program->skips_progress ? "1" : NULL},
        {"CUTRACE_LTTNG", program->emits_lttng ? "1" : NULL},
        {"CUTRACE_MAX_SIZE", program->max_size},
        {"CUTRACE_LIMIT_MEMORY", program->memory_limit},
        {"CUTRACE_INJECT", program->injection},
        {"CUTRACE_CAPTURE", program->capture},
        {"CUTRACE_CAPTURE_BUDGET", program->capture_budget},
        {"CUTRACE_CHECK_NUMERICS", program->checks_numerics ? "1" : NULL},
        {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", program->pinpoints ? "1" : NULL},
        {"CUDA_COREDUMP_GENERATION_FLAGS", program->pinpoints ? CORE_DUMP_FLAGS : NULL},
        {"CUDA_COREDUMP_FILE", program->pinpoints
                                   ? text_format("%s/%s%s" CORE_SUFFIX, destination->directory,
                                                 CORE_DUMP_START, destination->tag)
                                   : NULL},
    };
    char **environment = g_get_environ();
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (settings[i][1])
            environment = g_environ_setenv(environment, settings[i][0], settings[i][1], TRUE);
    return environment;
}

// Returns zero, or the errno of the exec.
static int start(const struct program *program, const char *shim, enum obstacle obstacle,
                 const struct relay *relay, const struct helper *packer, pid_t *pid) {
    int report[2];
    int error = 0;
    if (pipe2(report, O_CLOEXEC) != 0)
        return errno;
    if ((*pid = fork()) == 0) {
        char **environment =
            obstacle_is_noisy(obstacle) ? environ : program_environment(program, shim);
        // From here, since the launcher may be killed before it learns that the program has
        // started.
        packer_tell(packer, &(struct outcome){.pid = getpid()});
        relay_enter_program(relay);
        execvpe(program->arguments[0], program->arguments, environment);
        error = errno;
        _exit(write(report[1], &error, sizeof error) < 0 ? EXIT_CANNOT_START : EXIT_CANNOT_RUN);
    }
    error = *pid < 0 ? errno : 0;
    close(report[1]);
    if (!error && read(report[0], &error, sizeof error) == sizeof error)
        waitpid(*pid, NULL, 0);
    close(report[0]);
    return error;
}

static bool claim_trace(struct program *program) {
    run_identify(environ, program->run);
    int error = directory_claim(program->output, program->arguments[0], program->run,
                                &program->destination);
    if (error)
        complain("cannot record into %s: %s", program->output ? program->output : "this directory",
                 directory_problem(error));
    // A copy, since --live releases texts.
    program->rings = error ? NULL : g_strdup(choose_ring_directory(program->destination.directory));
    return !error;
}

static void remove_ring_directory(const struct program *program) {
    if (strcmp(program->rings, program->destination.directory) != 0)
        rmdir(program->rings);
}

// Whoever waits for the program to close a pipe must not find the launcher holding it.
static void let_go_of_descriptors(const struct relay *relay, const struct helper *packer) {
    g_autoptr(GPtrArray) names = directory_names("/proc/self/fd");
    silence_streams(STDOUT_FILENO);
    FOR_EACH (const char, name, names) {
        int descriptor = (int)strtol(name, NULL, 10);
        if (descriptor > STDERR_FILENO && descriptor != relay->witness.socket &&
            descriptor != packer->socket)
            close(descriptor);
    }
}

static int64_t nanoseconds(struct timeval time) {
    return (time.tv_sec * G_USEC_PER_SEC + time.tv_usec) * 1000;
}

// Its death would be the program's, so it does no more than relay signals. The packer does the
// rest.
static _Noreturn void supervise(const struct program *program, struct relay *relay,
                                struct helper packer, struct outcome outcome) {
    struct rusage usage = {0};
    let_go_of_descriptors(relay, &packer);
    outcome.status = relay_wait(relay, outcome.pid, &usage);
    outcome.is_over = true;
    outcome.end_unix_ns = g_get_real_time() * 1000;
    outcome.processor_ns = nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
    packer_tell(&packer, &outcome);
    relay_end(relay);
    packer_await(program, packer, &outcome);
    remove_ring_directory(program);
    imitate_end(outcome.status);
}

// For a name that could not be run.
static const char *hint_for(const char *name, int error) {
    if (access(text_format("%s/" RUN_FILE, name), F_OK) == 0)
        return text_format("; to read a trace: cutrace diagnose %s", text_shell(name));
    if (g_str_has_suffix(name, ".py") && access(name, F_OK) == 0)
        return text_format("; did you mean `cutrace python %s`?", text_shell(name));
    if (error != ENOENT)
        return "";
    if (g_regex_match_simple("^\\w+=", name, G_REGEX_RAW, 0))
        return "; set variables in front of cutrace, or run: cutrace env NAME=VALUE PROGRAM";
    if (strchr(name, ' ') && !strchr(name, '/'))
        return "; give the program and its arguments without quotes around them all";
    if (strcmp(name, "help") == 0 || strcmp(name, "version") == 0)
        return text_format("; did you mean `cutrace --%s`?", name);
    return command_near(name) ? text_format("; did you mean `cutrace %s`?", command_near(name))
                              : "";
}

int program_run(struct program *program) {
    const char *shim = find_shim();
    const char *name = program->arguments[0];
    bool existed = program->output && access(program->output, F_OK) == 0;
    if (!shim || !claim_trace(program))
        return EXIT_CANNOT_START;
    enum obstacle obstacle = executable_obstacle_on_path(name, g_getenv("PATH"));
    struct relay relay;
    struct outcome outcome = {0};
    relay_begin(&relay, program->arguments);
    struct helper packer = packer_start(program);
    program->packer = packer.pid;
    int error = start(program, shim, obstacle, &relay, &packer, &outcome.pid);
    if (!error && obstacle)
        incident_add(&program->destination,
                     &(struct incident){INCIDENT_UNTRACED, obstacle, .program = name});
    if (!error)
        supervise(program, &relay, packer, outcome);
    complain("%s: %s%s", name, strerror(error), hint_for(name, error));
    relay.watched->program = 0;
    relay_end(&relay);
    if (packer.pid > 0 && kill(packer.pid, SIGKILL) == 0)
        waitpid(packer.pid, NULL, 0);
    remove_ring_directory(program);
    // The other ranks of a job may be recording there.
    if (!run_is_shared(program->run))
        unlink(text_format("%s/" RUN_FILE, program->destination.directory));
    if (!existed)
        rmdir(program->destination.directory);
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

char *program_list_needs(const char *path) {
    const char *shim = find_shim();
    g_autofree char *directory = shim ? g_dir_make_tmp("cutrace-check-XXXXXX", NULL) : NULL;
    char *arguments[] = {SYSTEM_LOADER, (char *)path, NULL};
    struct program program = {.arguments = arguments, .output = directory};
    if (shim && !directory)
        complain("cannot make a directory in %s", g_get_tmp_dir());
    if (!directory || !claim_trace(&program))
        return NULL;
    remove_ring_directory(&program);
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid == 0) {
        silence_streams(STDERR_FILENO);
        g_setenv("LD_TRACE_LOADED_OBJECTS", "1", TRUE);
        execve(SYSTEM_LOADER, arguments, program_environment(&program, shim));
        _exit(EXIT_CANNOT_RUN);
    }
    g_free(program.rings);
    if (pid > 0 && waitpid(pid, NULL, 0) == pid)
        return g_steal_pointer(&directory);
    complain("cannot start the loader: %s", strerror(errno));
    program_remove_trace(directory);
    return NULL;
}

void program_remove_trace(const char *trace) {
    g_autoptr(GPtrArray) names = directory_names(trace);
    FOR_EACH (const char, name, names)
        unlink(text_format("%s/%s", trace, name));
    rmdir(trace);
}
