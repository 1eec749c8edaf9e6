// The code that a program reaches in place of a library's function: see thunks_x86_64.S.
// There is no short path for queries here; call_enter counts them.

#include "shim/intercept/thunks.h"

// struct call_registers, from the frame pointer.
#define FRAME 176
#define RESULT (0 - FRAME)
#define INTEGERS (32 - FRAME)
#define FLOATS (96 - FRAME)
#define LARGE_RESULT_AND_BINDING (160 - FRAME)

.macro arguments move
    \move x0, x1, [x29, #INTEGERS]
    \move x2, x3, [x29, #INTEGERS+16]
    \move x4, x5, [x29, #INTEGERS+32]
    \move x6, x7, [x29, #INTEGERS+48]
    \move d0, d1, [x29, #FLOATS]
    \move d2, d3, [x29, #FLOATS+16]
    \move d4, d5, [x29, #FLOATS+32]
    \move d6, d7, [x29, #FLOATS+48]
    \move x8, x16, [x29, #LARGE_RESULT_AND_BINDING]
.endm

.macro results move
    \move x0, x1, [x29, #RESULT]
    \move d0, d1, [x29, #RESULT+16]
.endm

.macro close_frame exit:vararg
    .cfi_remember_state
    mov sp, x29
    ldp x29, x30, [sp], #16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    \exit
    .cfi_restore_state
.endm

.macro thunk_table name, count, bytes
    .globl \name
    .hidden \name
    .type \name, %function
    .balign THUNK_BYTES
\name:
    .cfi_startproc
    .set index, 0
    .rept \count
    hint #34 // bti c
    adrp x16, bindings+index*BINDING_BYTES
    add x16, x16, :lo12:bindings+index*BINDING_BYTES
    b intercept
    .set index, index+1
    .org \name+index*\bytes
    .endr
    .cfi_endproc
    .size \name, .-\name
.endm

    .text
    .type intercept, %function
intercept:
    .cfi_startproc
    .cfi_personality 0x1b, call_unwound
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    .cfi_def_cfa x29, 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    sub sp, sp, #FRAME
    arguments stp
    mov x0, sp
    bl call_enter
    tbnz x0, #63, .Lstep_aside
    cbz x0, .Lcall
    add x1, x0, #1
    and x1, x1, #-2 // keeps the stack aligned
    sub sp, sp, x1, lsl #3
    add x2, x29, #16
.Lcopy:
    subs x0, x0, #1
    ldr x1, [x2, x0, lsl #3]
    str x1, [sp, x0, lsl #3]
    b.ne .Lcopy
.Lcall:
    arguments ldp
    ldr x17, [x16]
    blr x17
    results stp
    sub x0, x29, #FRAME
    bl call_leave
    results ldp
    close_frame ret
.Lstep_aside:
    arguments ldp
    ldr x17, [x16]
    close_frame br x17
    .cfi_endproc
    .size intercept, .-intercept

    thunk_table long_thunks, LONG_THUNKS, LONG_THUNK_BYTES
    thunk_table thunks, MAX_BINDINGS, THUNK_BYTES

    .section .note.GNU-stack, "", %progbits
