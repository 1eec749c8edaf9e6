#include "cli/launcher/launcher_file.h"

#include "analyzers/machine/facts.h"
#include "analyzers/text/text.h"
#include "tracer/format/liveness.h"
#include "tracer/read/files.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

// Helpers such as Python's resource tracker end a moment after their program.
enum { GRACE_US = 200 * 1000, PAUSE_US = 5 * 1000 };

json_t *launch_file_new(const struct outcome *outcome) {
    struct utsname system;
    struct ring_header self = {0};
    int signal = WIFSIGNALED(outcome->status) ? WTERMSIG(outcome->status) : 0;
    uname(&system);
    liveness_identify(&self, getpid());
    return json_pack("{so so sI si si si sI sI s[]}", "host", json_text(system.nodename), "boot_id",
                     json_text(self.boot_id), "pid_namespace", (json_int_t)self.pid_namespace,
                     "pid", outcome->pid, "status",
                     signal ? 128 + signal : WEXITSTATUS(outcome->status), "signal", signal,
                     "end_unix_ns", (json_int_t)outcome->end_unix_ns, "processor_ns",
                     (json_int_t)outcome->processor_ns, "stems");
}

static bool was_started_with(pid_t pid, const char *name, const char *value) {
    g_autofree char *environment = NULL;
    size_t size = 0;
    const char *variable = text_format("%s=%s", name, value);
    return g_file_get_contents(text_format("/proc/%d/environ", pid), &environment, &size, NULL) &&
           memmem(environment, size, variable, strlen(variable) + 1);
}

static json_t *find_survivors(const struct program *program) {
    g_autoptr(GPtrArray) names = directory_names("/proc");
    json_t *survivors = json_array();
    struct ring_header launcher = {0};
    liveness_identify(&launcher, getppid());
    FOR_EACH (const char, name, names) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        struct stat status;
        struct ring_header other = {0};
        char command[32];
        if (!pid || stat(text_format("/proc/%d", pid), &status) != 0 || status.st_uid != geteuid())
            continue;
        // Reading the environment of a process that hangs in the kernel can hang too.
        liveness_identify(&other, pid);
        if (!other.start_ticks || other.start_ticks < launcher.start_ticks ||
            !was_started_with(pid, "CUTRACE_PACKER", text_format("%d", program->packer)))
            continue;
        read_small_file(text_format("/proc/%d/comm", pid), command, sizeof command);
        json_array_append_new(survivors, json_pack("{si sI so}", "pid", pid, "start_ticks",
                                                   (json_int_t)other.start_ticks, "name",
                                                   json_text(g_strchomp(command))));
    }
    return survivors;
}

void launch_file_add_processes(json_t *launch, const struct program *program, GHashTable *stems) {
    FOR_EACH_VALUE (const char, stem, stems)
        json_array_append_new(json_object_get(launch, "stems"), json_text(base_name(stem)));
    for (int64_t deadline_us = g_get_monotonic_time() + GRACE_US;; g_usleep(PAUSE_US)) {
        json_object_set_new(launch, "survivors", find_survivors(program));
        if (!json_array_size(json_object_get(launch, "survivors")) ||
            g_get_monotonic_time() > deadline_us)
            return;
    }
}

void launcher_file_write(const struct destination *destination, const json_t *launch) {
    char name[STEM_BYTES];
    name_of_process(name, (pid_t)json_integer_value(json_object_get(launch, "pid")),
                    destination->tag);
    char *text = json_dumps(launch, JSON_COMPACT);
    file_replace(text_format("%s/%s%llx" LAUNCHER_SUFFIX, destination->directory, name,
                             json_integer_value(json_object_get(launch, "end_unix_ns"))),
                 text, strlen(text));
    free(text);
}
