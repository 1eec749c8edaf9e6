// solver-failed: a solver said through `info` that it had no answer.

#include "analyzers/rules/blame.h"
#include "analyzers/rules/exception.h"
#include "analyzers/rules/outcome.h"
#include "analyzers/rules/rules.h"

#define CHECK_INPUT "Check the matrix for NaN and Inf, and try float64."

// LAPACK's names say what a solver computes, and so what its `info` means.
static const struct meaning {
    const char *names[5];
    const char *says, *fix;
} meanings[] = {
    {{"potrf"},
     "the matrix is not positive definite, in its leading minor of order",
     "Make the matrix symmetric and add a small multiple of the identity. " CHECK_INPUT},
    {{"sygv", "hegv"}, "it did not converge, or B is not positive definite; info is", CHECK_INPUT},
    {{"getrf", "sytrf", "potri", "trtri"},
     "the matrix is singular, with a zero at diagonal element",
     "Remove rows that depend on others, regularise the matrix, or solve by least squares."},
    {{""}, "it did not converge; info is", CHECK_INPUT},
};

static const struct meaning *meaning_of(const struct call *call) {
    for (const struct meaning *meaning = meanings;; meaning++)
        for (const char *const *name = meaning->names; *name; name++)
            if (strstr(call_name(call), *name))
                return meaning;
}

void examine_solvers(const struct model *model, const struct state *state, GPtrArray *findings) {
    const struct solvers *solvers = &state->solvers;
    const struct process *process = state->process;
    if (!solvers->failed) {
        decline("no copy of a solver's info showed a failure");
        return;
    }
    const struct meaning *meaning = meaning_of(solvers->failed);
    struct finding *finding =
        finding_of_call(RULE_SOLVER_FAILED, solvers->failed, "%s had no answer: %s %s",
                        call_name(solvers->failed), meaning->says, text_count(solvers->info));
    finding_add(finding, "it returned success; the program read its info through %s",
                mark_text(&solvers->shown_by));
    // Programs factor a matrix to find out whether they can.
    enum agreement agreement = exception_agreement(process, call_stack(solvers->failed), TOPIC_GPU);
    bool is_last = agreement == NO_EXCEPTION && !was_stopped_from_outside(process) &&
                   !fatal_failure(state) &&
                   state->failures.last_work.time_ns <= solvers->shown_by.time_ns;
    bool has_ended_it =
        failure_mattered(model, process) && (agreement == EXCEPTION_SAME_PLACE || is_last);
    finding->severity = has_ended_it ? SEVERITY_ERROR : SEVERITY_NOTE;
    finding->is_minor = !has_ended_it;
    finding->count = solvers->failures;
    if (has_ended_it && is_last)
        finding_add(finding, "inferred to be what ended the program, which then %s",
                    ending_text(process));
    finding->fix = meaning->fix;
    g_ptr_array_add(findings, finding);
}
