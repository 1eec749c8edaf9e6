#include "analyzers/output/verdict.h"

#include "analyzers/rules/outcome.h"
#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"
#include "tracer/format/executable.h"

#include <signal.h>
#include <sys/wait.h>

enum { MOST_OF_A_KIND = 5 };

static bool has_blind_spots(const struct trace *trace) {
    bool has_one = trace->problems->len || trace->survivors->len;
    FOR_EACH (const struct incident, incident, trace->incidents)
        has_one |= incident->kind == INCIDENT_UNTRACED;
    FOR_EACH (const struct process, process, trace->processes)
        has_one |= process->is_running;
    return has_one;
}

const char *verdict_text(const struct model *model) {
    bool has_failures = false;
    FOR_EACH_VALUE (const struct state, state, model->states)
        has_failures |= state->failures.all->len > 0;
    if (!model->calls)
        return "no GPU call was seen";
    if (has_failures)
        return "some GPU calls failed, and none was found to matter";
    return has_blind_spots(model->trace) ? "no recorded GPU call failed" : "no GPU call failed";
}

const char *verdict_sentence(const struct model *model) {
    const char *verdict = verdict_text(model);
    return text_format(
        "%c%s%s.", g_ascii_toupper(*verdict), verdict + 1,
        model->calls ? text_format("; %s recorded", text_plural(model->calls, "call")) : "");
}

static const char *signal_ending(int signal) {
    return text_format("%s %s", signal_is_crash(signal) ? "crashed with" : "was killed by",
                       text_signal(signal));
}

// Parents end their idle workers with other signals all the time.
static const char *notable_ending(const struct process *process) {
    if (process->signal &&
        (process->is_root || process->signal == SIGKILL || signal_is_crash(process->signal)))
        return signal_ending(process->signal);
    if (process->status < 0 && !process->is_running && !process->was_replaced &&
        !process->has_partial_catalog && (process->description || !process->trace->has_ended))
        return "ended in a way that is not recorded; it may have crashed";
    return NULL;
}

static void add(GPtrArray *kind, const char *who, const char *program, const char *what) {
    g_ptr_array_add(kind,
                    (void *)(*program ? text_format("%s (%s) %s", who, base_name(program), what)
                                      : text_format("%s %s", who, what)));
}

GPtrArray *notices_of(const struct trace *trace) {
    enum { ENDED, UNTRACED, RUNNING, KIND_COUNT };
    static const char *const rest[] = {"crashed or were killed", "were not traced", "still run"};
    GPtrArray *kinds[] = {g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};
    FOR_EACH (const struct process, process, trace->processes) {
        const char *ending = process->is_running ? "is still running" : notable_ending(process);
        if (ending)
            add(kinds[process->is_running ? RUNNING : ENDED], text_process(process),
                process->program, ending);
    }
    FOR_EACH (const struct survivor, survivor, trace->survivors)
        add(kinds[RUNNING], text_format("process %d", survivor->pid), survivor->name,
            "is still running");
    FOR_EACH (const struct incident, incident, trace->incidents) {
        if (incident->kind == INCIDENT_UNTRACED)
            add(kinds[UNTRACED], *incident->program ? incident->program : "a program", "",
                text_format("was not traced: %s", obstacle_text(incident->number)));
        else if (WIFSIGNALED(incident->number) && signal_is_crash(WTERMSIG(incident->number)))
            add(kinds[ENDED], "a child process", incident->pid ? "" : incident->program,
                signal_ending(WTERMSIG(incident->number)));
    }
    GPtrArray *notices = g_ptr_array_new();
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        guint count = kinds[kind]->len;
        guint shown = count > MOST_OF_A_KIND + 1 ? MOST_OF_A_KIND : count;
        g_ptr_array_set_size(kinds[kind], (gint)shown);
        g_ptr_array_extend_and_steal(notices, kinds[kind]);
        if (shown < count)
            g_ptr_array_add(notices, (void *)text_format("%u more %s", count - shown, rest[kind]));
    }
    return notices;
}

void notices_print(FILE *out, const struct trace *trace) {
    g_autoptr(GPtrArray) notices = notices_of(trace);
    FOR_EACH (const char, notice, notices)
        fprintf(out, "Notice: %s\n", text_safe(notice));
}
