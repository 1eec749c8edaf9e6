// What differs between the processors that cutrace runs on.
#pragma once

#include <elf.h>

#ifdef __aarch64__
#define PROCESSOR EM_AARCH64
#define SYSTEM_LOADER "/lib/ld-linux-aarch64.so.1"
#define MULTIARCH "aarch64-linux-gnu"
#else
#define PROCESSOR EM_X86_64
#define SYSTEM_LOADER "/lib64/ld-linux-x86-64.so.2"
#define MULTIARCH "x86_64-linux-gnu"
#endif
