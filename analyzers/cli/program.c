#include "analyzers/cli/program.h"

#include "analyzers/cli/cli.h"
#include "analyzers/cli/live.h"
#include "analyzers/cli/signals.h"
#include "analyzers/compact/compact.h"
#include "analyzers/machine/core_dump.h"
#include "analyzers/text/text.h"
#include "tracer/format/directory.h"
#include "tracer/format/liveness.h"
#include "tracer/format/settings.h"
#include "tracer/read/files.h"
#include "tracer/read/packer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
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

static char **program_environment(const struct program *program, const char *shim,
                                  const char *rings, const char *run) {
    const char *auditors = g_getenv("LD_AUDIT");
    if (!auditors || !strstr(auditors, "libcutrace"))
        auditors = auditors && *auditors ? text_format("%s:%s", shim, auditors) : shim;
    const char *tunables = g_getenv("GLIBC_TUNABLES");
    size_t size = (tunables ? strlen(tunables) : 0) + sizeof TLS_TUNABLE + 32;
    g_autofree char *more_tls = g_malloc(size);
    setting_more_tls(tunables, SPARE_TLS_BYTES, more_tls, size);
    const char *settings[][2] = {
        {"GLIBC_TUNABLES", more_tls},
        {"LD_AUDIT", auditors},
        {NVTX_VARIABLE, g_getenv(NVTX_VARIABLE) ? NULL : shim},
        {"CUTRACE_OUTPUT", program->trace},
        {"CUTRACE_RINGS", rings},
        {"CUTRACE_RUN", run},
        {"CUTRACE_LAUNCHER", text_format("%d", getpid())},
        {"CUTRACE_ALL", program->records_all ? "1" : NULL},
        {"CUTRACE_KERNELS", program->times_kernels ? "1" : NULL},
        {"CUTRACE_LTTNG", program->emits_lttng ? "1" : NULL},
        {"CUTRACE_MAX_SIZE", program->max_size},
        {"CUTRACE_LIMIT_MEMORY", program->memory_limit},
        {"CUTRACE_INJECT", program->injection},
        {"CUTRACE_CAPTURE", program->capture},
        {"CUTRACE_CAPTURE_BUDGET", program->capture_budget},
        {"CUTRACE_CHECK_NUMERICS", program->checks_numerics ? "1" : NULL},
        {"LD_TRACE_LOADED_OBJECTS", program->only_lists ? "1" : NULL},
        {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", program->pinpoints ? "1" : NULL},
        {"CUDA_COREDUMP_GENERATION_FLAGS", program->pinpoints ? CORE_DUMP_FLAGS : NULL},
        {"CUDA_COREDUMP_FILE",
         program->pinpoints ? text_format("%s/%s", program->trace, CORE_DUMP_PATTERN) : NULL},
    };
    char **environment = g_get_environ();
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (settings[i][1])
            environment = g_environ_setenv(environment, settings[i][0], settings[i][1], TRUE);
    return environment;
}

// The program gets the signal mask and the handling of SIGCHLD that cutrace was given.
// Returns zero, or the errno of the exec.
static int start(struct program *program, char **environment, const sigset_t *inherited) {
    int report[2];
    int error = 0;
    if (pipe2(report, O_CLOEXEC) != 0)
        return errno;
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    program->pid = fork();
    if (program->pid == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, inherited, NULL);
        int nowhere = program->only_lists ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
        for (int stream = STDOUT_FILENO; nowhere >= 0 && stream <= STDERR_FILENO; stream++)
            dup2(nowhere, stream);
        execvpe(program->arguments[0], program->arguments, environment);
        error = errno;
        _exit(write(report[1], &error, sizeof error) < 0 ? EXIT_CANNOT_START : EXIT_CANNOT_RUN);
    }
    error = program->pid < 0 ? errno : 0;
    close(report[1]);
    if (!error && read(report[0], &error, sizeof error) == sizeof error)
        waitpid(program->pid, NULL, 0);
    close(report[0]);
    return error;
}

static void supervise(struct program *program, struct packer *packer, struct relay *relay) {
    int status = 0;
    while (!relay_wait(relay, program->pid, packer_poll(packer), &status))
        ;
    program->end_unix_ns = g_get_real_time() * 1000;
    program->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    program->status = program->signal ? 128 + program->signal : WEXITSTATUS(status);
}

// The process that the launcher starts always keeps its files.
static bool was_traced(const struct program *program, const char *rings) {
    const char *places[] = {rings, program->trace};
    const char *pattern = text_format("*-%d-*", program->pid);
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autoptr(GDir) directory = g_dir_open(places[i], 0, NULL);
        for (const char *name; directory && (name = g_dir_read_name(directory));)
            if (g_pattern_match_simple(pattern, name) && !g_str_has_suffix(name, LAUNCH_SUFFIX))
                return true;
    }
    return false;
}

// The driver writes them with the program's umask.
static void protect_core_dumps(const char *trace) {
    g_autoptr(GHashTable) dumps = files_by_stem(trace, ".core");
    FOR_EACH_VALUE (const GPtrArray, paths, dumps)
        FOR_EACH (const char, path, paths)
            chmod(path, S_IRUSR | S_IWUSR);
}

void program_remove_trace(const char *trace) {
    static const char *const ours[] = {RUN_FILE,        API_PREFIX "*",  "*" RING_SUFFIX,
                                       "*" RAW_SUFFIX,  "*" PACK_SUFFIX, "*" LAUNCH_SUFFIX,
                                       "*" DATA_SUFFIX, "*" KEPT_SUFFIX};
    g_autoptr(GDir) directory = g_dir_open(trace, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));)
        for (size_t i = 0; i < G_N_ELEMENTS(ours); i++)
            if (g_pattern_match_simple(ours[i], name))
                unlink(text_format("%s/%s", trace, name));
    rmdir(trace);
}

int program_run(struct program *program) {
    const char *shim = find_shim();
    char run[RUN_ID_BYTES];
    char trace[PATH_MAX];
    if (!shim)
        return EXIT_CANNOT_START;
    run_identify(environ, run);
    bool existed = program->output && access(program->output, F_OK) == 0;
    int error = directory_claim(program->output, program->arguments[0], run, trace);
    if (error) {
        complain("cannot record into %s: %s", program->output ? program->output : "this directory",
                 directory_problem(error));
        return EXIT_CANNOT_START;
    }
    program->trace = g_strdup(trace);
    program->shares_trace = run_is_shared(run);
    // A copy, since --live releases texts.
    g_autofree char *rings = g_strdup(choose_ring_directory(program->trace));
    struct relay relay;
    relay_begin(&relay, program->arguments);
    g_auto(GStrv) environment = program_environment(program, shim, rings, run);
    error = start(program, environment, &relay.inherited);
    signal(SIGXFSZ, SIG_IGN);
    if (error) {
        const char *near = error == ENOENT ? command_near(program->arguments[0]) : NULL;
        complain("%s: %s%s", program->arguments[0], strerror(error),
                 near ? text_format("; did you mean `cutrace %s`?", near) : "");
        unlink(text_format("%s/" RUN_FILE, trace));
        if (!existed)
            rmdir(trace);
    } else {
        struct packer *packer = packer_new(trace, rings, compact_packs);
        prepare_for_reading();
        struct live *live = program->is_live ? live_begin(trace) : NULL;
        supervise(program, packer, &relay);
        g_clear_pointer(&live, live_end);
        program_record_end(program, NULL);
        program->was_traced = was_traced(program, rings);
        int packing_error = packer_finish(packer, &program->trouble_was_said, &program->stems);
        if (packing_error && !program->trouble_was_said)
            complain("cannot write to %s: %s", trace, strerror(packing_error));
        program->trouble_was_said |= packing_error != 0;
        protect_core_dumps(trace);
    }
    if (strcmp(rings, program->trace) != 0)
        rmdir(rings);
    relay_end(&relay);
    return error == ENOENT ? EXIT_NOT_FOUND : error ? EXIT_CANNOT_RUN : 0;
}

void program_record_end(const struct program *program, json_t *facts) {
    struct utsname system;
    uname(&system);
    json_auto_t *end = json_pack("{ss sI si si si sI sO*}", "host", system.nodename,
                                 "pid_namespace", (json_int_t)pid_namespace(), "pid", program->pid,
                                 "status", program->status, "signal", program->signal,
                                 "end_unix_ns", (json_int_t)program->end_unix_ns, "facts", facts);
    char *text = json_dumps(end, JSON_COMPACT);
    if (text)
        file_replace(text_format("%s/%s-%d-%" G_GINT64_MODIFIER "x" LAUNCH_SUFFIX, program->trace,
                                 system.nodename, program->pid, program->end_unix_ns),
                     text, strlen(text));
    free(text);
}

void program_imitate_end(const struct program *program) {
    fflush(NULL);
    if (program->signal) {
        // A core file of cutrace's would overwrite the program's.
        prctl(PR_SET_DUMPABLE, 0);
        sigset_t fatal;
        sigemptyset(&fatal);
        sigaddset(&fatal, program->signal);
        signal(program->signal, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &fatal, NULL);
        raise(program->signal);
    }
    exit(program->status);
}
