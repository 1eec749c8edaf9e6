// The commands, and what they share.
#pragma once

#include "tracer/read/trace.h"

#include <stdio.h>

enum { EXIT_USAGE = 2, EXIT_CANNOT_START = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

// Each takes its own name as argv[0], and returns the exit status.
int command_run(int argc, char **argv);
int command_diagnose(int argc, char **argv);
int command_show(int argc, char **argv);
int command_summary(int argc, char **argv);
int command_memory(int argc, char **argv);
int command_libs(int argc, char **argv);
int command_check(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_replay(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_report(int argc, char **argv);
int command_export(int argc, char **argv);
int command_packer(int argc, char **argv);
int command_repro(int argc, char **argv);

// For --help.
const char *command_purpose(const char *name);
const char *command_list(void);
// The command that this looks like a slip for, or NULL.
const char *command_near(const char *word);

// "cutrace: ...", on stderr.
void complain(const char *format, ...) G_GNUC_PRINTF(1, 2);

// Takes the options out of `argv`, or exits: after --help, and with status 2 on bad usage.
void parse_options(int *argc, char **argv, const char *operands, const GOptionEntry *options);

// Changes limits and signals that a traced program must not inherit.
void prepare_for_reading(void);

// Opens the trace that the operands name, or the newest here; or exits with status 2.
struct trace *open_trace(int argc, char **argv);

// Reads a call's id, or exits with status 2.
void parse_id_or_exit(const char *text, unsigned *track, uint64_t *number);

// The plan for the call with this id, or for the first finding's if it is NULL; or exits.
struct plan *plan_or_exit(struct trace *trace, const char *id);

void say_problems(const struct trace *trace);
// Says what was missing from the trace, closes it, and returns `status`, or 2 if stdout failed.
int finish_command(struct trace *trace, int status);

// A file of this installation, such as "lib/libcutrace.so".
const char *installed_path(const char *relative);

#define CALL_OPTION(variable)                                                                      \
    { "call", 0, 0, G_OPTION_ARG_STRING, &(variable), "This call, and not the failing one", "ID" }
#define JSON_OPTION(variable)                                                                      \
    { "json", 0, 0, G_OPTION_ARG_NONE, &(variable), "Print JSON", NULL }
