// Offsets in CPython's structs, 3.9 to 3.14. tests/ runs each version that is installed.
#pragma once

#include <stdbool.h>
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
};

// These are the same in every version.
enum {
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16, // also the length of a str
    TYPE_NAME = 24,
    TYPE_DEALLOC = 48,
    TYPE_FLAGS_AT = 168,
    BYTES_DATA = 32,
    TEXT_STATE = 32,
    EXCEPTION_ARGUMENTS = 24,
    TRACEBACK_NEXT = 16,
    TRACEBACK_FRAME = 24,
    TRACEBACK_OFFSET = 32,
};

enum {
    TYPE_IS_READY = 1 << 12,
    TYPE_IS_LONG = 1 << 24,
    TYPE_IS_LIST = 1 << 25,
    TYPE_IS_TUPLE = 1 << 26,
    TYPE_IS_BYTES = 1 << 27,
    TYPE_IS_TEXT = 1 << 28,
    TYPE_IS_EXCEPTION = 1 << 30,
};

// NULL unless an interpreter of a known layout has been found.
extern const struct python_layout *python_layout;
