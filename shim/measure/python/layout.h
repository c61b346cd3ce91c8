/* Where each CPython keeps what a stack is made of. Tests hold these offsets against the headers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PYTHON_VERSIONS "3.10 to 3.15"

/* Offsets in bytes. */
struct python_layout {
    unsigned minor;
    uint32_t thread_frame; /* in 3.11 and 3.12 it leads to a C frame, which names the frame */
    uint32_t c_frame_frame;
    uint32_t frame_previous;
    uint32_t frame_code;
    uint32_t frame_instruction; /* a pointer; in 3.10, an int that counts instructions */
    uint32_t frame_owner;       /* from 3.12 */
    uint32_t code_file;
    uint32_t code_name; /* qualified from 3.11 */
    uint32_t code_lines;
    uint32_t code_first_line;
    /* Where a code object's fixed part ends. From 3.11 on, the instructions follow it. */
    uint32_t code_end;
    uint32_t code_copies; /* each thread's copy of the instructions; 0 if there are none */
    uint32_t object_type;
    uint32_t object_size;
    uint32_t bytes_data;
    uint32_t text_length;
    uint32_t text_state;
    uint32_t text_kind_bit; /* in the state: 3 bits of kind, then "compact", then "ascii" */
    uint32_t ascii_data;
    uint32_t compact_data;
};

/* In every version, a thread's state begins with the links of its interpreter's list. */
#define THREAD_NEXT 8

/* Frames with this owner or a higher one are the interpreter's own, and run no program's code. */
#define FIRST_HIDDEN_OWNER 3

/* What follows the size in a type object. */
struct python_type {
    const char *name;
    intptr_t basic_size;
    intptr_t item_size;
    void (*_Atomic free_object)(void *object);
};

/* `version` is as PY_VERSION_HEX, and `runtime` is _PyRuntime. False for an unknown version. */
bool python_layout_of(unsigned long version, const uint64_t *runtime, struct python_layout *layout);
