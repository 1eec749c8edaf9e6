// Numbers, sizes, times and other people's text, as cutrace prints them.
#pragma once

#include "analyzers/text/append.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// These return text that lasts until text_release, so that they can be nested in one expression.
const char *text_format(const char *format, ...) G_GNUC_PRINTF(1, 2);
const char *text_take(char *allocated);
const char *text_count(__int128 number);                   // 40,000
const char *text_bytes(uint64_t bytes);                    // 1.5 GiB
const char *text_duration(int64_t ns);                     // 2.1 ms
const char *text_signal(int number);                       // SIGKILL
const char *text_shell(const char *word);                  // quoted if a shell would need it
const char *text_plural(uint64_t count, const char *noun); // 1 call, 2 calls
// The first `most` of the items, with commas, and how many more there are.
const char *text_list(const GPtrArray *items, unsigned most);
// At most `most` characters, ending in "…" if cut.
const char *text_shortened(const char *text, long most);
// A C++ name, demangled; without parameters or template arguments if `is_brief`.
const char *text_demangled(const char *name, bool is_brief);
// With control characters and invalid bytes as escapes, so that it is safe in a terminal.
const char *text_safe(const char *text);
void text_release(void);

void append_json_text(GString *out, const char *text);
