#include "analyzers/rules/rules.h"

#include <stdio.h>

#define RULE_PAGE(name, ...) extern const char embedded_pages_##name[];
#define RULE_ROW(name, id, ...) {id, embedded_pages_##name, __VA_ARGS__},
RULES(RULE_PAGE)
const struct rule rules[RULE_COUNT] = {RULES(RULE_ROW)};

static const char *last_reason;

struct finding *decline(const char *reason) {
    last_reason = reason;
    return NULL;
}

// `found` is the rule's first finding, or NULL.
static void tell(const struct rule *rule, const struct process *process, const struct call *call,
                 const struct finding *found) {
    const char *reason = g_steal_pointer(&last_reason);
    if (g_strcmp0(g_getenv("CUTRACE_DEBUG"), "rules") != 0)
        return;
    fprintf(stderr, "cutrace: %s, on %s: %s %s\n", rule->id,
            call      ? text_format("call %s", text_call_id(call->track, call->number))
            : process ? text_process(process)
                      : "the job",
            found ? "found" : "declined:",
            found    ? rules[found->rule].id
            : reason ? reason
                     : "");
}

struct finding *rules_explain(const struct model *model, const struct failure *failure) {
    struct finding *finding = NULL;
    for (const struct rule *rule = rules; !finding; rule++)
        if (rule->explain)
            tell(rule, NULL, failure->call, finding = rule->explain(model, failure));
    return finding;
}

static const struct finding *finding_at(const GPtrArray *findings, guint index) {
    return index < findings->len ? findings->pdata[index] : NULL;
}

void rules_examine(const struct model *model, GPtrArray *findings) {
    FOR_EACH (const struct process, process, model->trace->processes) {
        for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++) {
            guint before = findings->len;
            if (!rule->examine)
                continue;
            rule->examine(model, model_state(model, process), findings);
            tell(rule, process, NULL, finding_at(findings, before));
        }
    }
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++) {
        guint before = findings->len;
        if (!rule->examine_job)
            continue;
        rule->examine_job(model, findings);
        tell(rule, NULL, NULL, finding_at(findings, before));
    }
}
