// The rules, a family a file. They read the model and return findings.
#pragma once

#include "analyzers/machine/gpus.h"
#include "analyzers/rules/finding.h"

// Among sorted findings, leaves out what only followed from the first, in other ranks.
void fold_followers(GPtrArray *findings);

// All findings, root cause first.
GPtrArray *diagnose(const struct model *model);

// For a process in which the loader only listed what a file needs.
GPtrArray *diagnose_file(const struct process *process, bool is_program, const struct gpus *gpus);

// What rules share.
struct finding *explain_failure(const struct model *model, const struct failure *failure);
// The cause of an earlier failure, whose missing result was used by `later`, or by a kernel if
// that is NULL.
struct finding *explain_upstream(const struct model *model, const struct call *earlier,
                                 const struct call *later);
// As find_status; but a library keeps the outcome of its first cuInit, and does not ask again.
const struct call *find_setup_status(const struct state *state, const struct call *call,
                                     int status);
// The first line of what the library said about this failure, or NULL.
const char *library_complaint(const struct call *call);
struct finding *finding_of_not_ready(const struct call *call);
// NULL unless ranks wait for each other in a circle.
struct finding *finding_of_deadlock(const struct model *model);
struct finding *finding_of_violation(const struct violation *violation);
// `evidence` has the ranges of host memory that were noted at a failure.
struct finding *finding_of_host_pointer(const struct violation *violation,
                                        const struct call *evidence);
bool is_host_address(const struct call *evidence, uint64_t address);
struct finding *finding_of_no_driver(const struct process *process, const struct search *search);
// NULL unless `part` is from another release than the library that it belongs with.
struct finding *finding_of_mixed_parts(const struct process *process, const struct library *part);
// NULL if the file has code for that architecture, or none at all.
struct finding *finding_of_file_code(const struct process *process, const struct library *library,
                                     unsigned architecture);
