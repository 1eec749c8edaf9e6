// Options as people type them, for the launcher and for the shim without it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// 1, yes, true and on, in either case.
bool setting_is_on(const char *value);

// "6G", "6 GiB", "1.5gb" or a number of bytes; all units are powers of 1024. Zero if it is none.
uint64_t setting_size(const char *text);

enum { LEAST_MAX_SIZE = 16 << 20 };
// The value of --max-size: 1G if it is not given, and zero if it is no size or is too small.
uint64_t setting_max_size(const char *text);

#define SHIM_NAME "libcutrace"
#define NVTX_VARIABLE "NVTX_INJECTION64_PATH" // left to another tool that has set it
#define TLS_TUNABLE "glibc.rtld.optional_static_tls"
// Under an audit library, libc's and the shim's own TLS come out of what is spare for dlopen.
enum { SPARE_TLS_BYTES = 512 };
// Writes a GLIBC_TUNABLES with more spare TLS than `tunables` has. Returns whether it fits.
bool setting_more_tls(const char *tunables, size_t more, char *to, size_t size);

// FUNCTION:STATUS[:NTH]
struct injection {
    char function[96]; // as programs spell it
    char status[96];   // a name or a number
    uint64_t nth;      // zero for every call
};

// Returns what is wrong with the text, or NULL.
const char *setting_injection(const char *text, struct injection *injection);

// The status for a function of the built-in description; zero if the injection is not for it.
int injection_status(const struct injection *injection, uint32_t function);

enum { MAX_GLOB_BYTES = 256 };

// Whether the name fits a glob of * and ?, in either case.
bool setting_matches(const char *glob, const char *name);
