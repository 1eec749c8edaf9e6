// The rules, a family a file. They read the model and return findings.
#pragma once

#include "analyzers/machine/gpus.h"
#include "analyzers/rules/finding.h"

// An explainer says why a call failed, or returns NULL. How much that mattered is not its concern.
typedef struct finding *explainer(const struct model *model, const struct failure *failure);

explainer explain_no_gpu;                               // setup.c
explainer explain_fork, explain_capture, explain_stale; // state.c
explainer explain_context;                              // state.c
explainer explain_arguments, explain_rejection;         // arguments.c
explainer explain_out_of_memory;                        // memory.c
explainer explain_device_code, explain_symbol;          // code.c
explainer explain_launch;                               // launch.c
explainer explain_libraries;                            // mismatch.c

// The others add their findings about one process to the list.
typedef void examiner(const struct model *model, const struct state *state, GPtrArray *findings);

examiner examine_failures;                    // failures.c
examiner examine_accepted_calls;              // arguments.c
examiner examine_driver;                      // setup.c
examiner examine_pools;                       // memory.c
examiner examine_fault;                       // fault.c
examiner examine_unfinished;                  // unfinished.c
examiner examine_loader;                      // loader.c
examiner examine_library_parts;               // mismatch.c
examiner examine_precision, examine_numerics; // precision.c

// ranks.c: findings about all processes together; and what, among sorted findings, only followed
// from the first.
void examine_groups(const struct model *model, GPtrArray *findings);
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
