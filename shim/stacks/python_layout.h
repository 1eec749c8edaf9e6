// Offsets in CPython's structs, 3.9 to 3.15. tests/ runs each version that is installed.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum line_format { LINES_LNOTAB, LINES_RANGES, LINES_LOCATIONS };

struct python_layout {
    uint8_t thread_frame; // PyThreadState: frame, cframe or current_frame
    int8_t cframe_frame;  // _PyCFrame.current_frame; negative where there is no such struct

    uint8_t frame_previous, frame_code, frame_instruction;
    uint8_t frame_owner;       // zero where all frames are Python's
    uint8_t instruction_bytes; // where `frame_instruction` is an index; zero where it is a pointer

    uint8_t code_instructions, code_file, code_name, code_first_line, code_lines;
    uint8_t line_format;

    uint8_t ascii_data, compact_data; // of a str
    uint8_t state_shift;              // how much higher its width and flags lie

    // Where each thread runs a copy of the instructions; or zero.
    uint8_t frame_copy_index, code_copies;
};

// These are the same in every version, but a free-threaded build has longer headers.
extern size_t python_header_extra;
#define OBJECT_TYPE (python_header_extra + 8)
#define OBJECT_SIZE (python_header_extra + 16) // also the length of a str
#define TYPE_NAME (python_header_extra + 24)
#define TYPE_DEALLOC (python_header_extra + 48)
#define TYPE_FLAGS_AT (python_header_extra + 168)
#define BYTES_DATA (python_header_extra + 32)
#define TEXT_STATE (python_header_extra + 32)
#define EXCEPTION_ARGUMENTS (python_header_extra + 24)
#define TRACEBACK_NEXT (python_header_extra + 16)
#define TRACEBACK_FRAME (python_header_extra + 24)
#define TRACEBACK_OFFSET (python_header_extra + 32)

enum {
    TYPE_IS_READY = 1 << 12,
    TYPE_IS_LONG = 1 << 24,
    TYPE_IS_LIST = 1 << 25,
    TYPE_IS_TUPLE = 1 << 26,
    TYPE_IS_BYTES = 1 << 27,
    TYPE_IS_TEXT = 1 << 28,
    TYPE_IS_EXCEPTION = 1 << 30,
};
#define TYPE_IS_TYPE (1UL << 31)

// NULL unless an interpreter of a known layout has been found.
extern const struct python_layout *python_layout;
