// The code that a program reaches in place of a library's function.
//
// One routine serves every signature: it saves the argument registers as a struct call_registers
// (call.h), calls the real function with those and a copy of the stack arguments, and returns what
// it returned. The API description says where each argument lies and how many words to copy.

#include "shim/thunks.h"

#define FRAME 160
#define RESULT (0 - FRAME)
#define INTEGERS (32 - FRAME)
#define FLOATS (80 - FRAME)
#define VECTOR_COUNT (144 - FRAME)
#define BINDING (152 - FRAME)

.macro restore_arguments
    mov INTEGERS+0(%rbp), %rdi
    mov INTEGERS+8(%rbp), %rsi
    mov INTEGERS+16(%rbp), %rdx
    mov INTEGERS+24(%rbp), %rcx
    mov INTEGERS+32(%rbp), %r8
    mov INTEGERS+40(%rbp), %r9
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq FLOATS+8*\n(%rbp), %xmm\n
    .endr
    mov VECTOR_COUNT(%rbp), %rax
    mov BINDING(%rbp), %r11
.endm

    .text
    .globl thunks
    .hidden thunks
    .type thunks, @function
    .balign THUNK_BYTES
thunks:
    .cfi_startproc
    .set index, 0
    .rept MAX_BINDINGS
    endbr64
    lea bindings+index*BINDING_BYTES(%rip), %r11
    jmp intercept
    .balign THUNK_BYTES
    .set index, index+1
    .endr
    .cfi_endproc
    .size thunks, .-thunks

    .type intercept, @function
intercept:
    .cfi_startproc
    .cfi_personality 0x1b, call_unwound
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $FRAME, %rsp
    mov %rdi, INTEGERS+0(%rbp)
    mov %rsi, INTEGERS+8(%rbp)
    mov %rdx, INTEGERS+16(%rbp)
    mov %rcx, INTEGERS+24(%rbp)
    mov %r8, INTEGERS+32(%rbp)
    mov %r9, INTEGERS+40(%rbp)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq %xmm\n, FLOATS+8*\n(%rbp)
    .endr
    mov %rax, VECTOR_COUNT(%rbp)
    mov %r11, BINDING(%rbp)
    mov %rsp, %rdi
    call call_enter
    test %rax, %rax
    js .Lstep_aside
    jz .Lcall
    test $1, %al
    jz .Lcopy
    push %rax // keeps the stack aligned
.Lcopy:
    push 8(%rbp,%rax,8)
    dec %rax
    jnz .Lcopy
.Lcall:
    restore_arguments
    call *(%r11)
    mov %rax, RESULT+0(%rbp)
    mov %rdx, RESULT+8(%rbp)
    movq %xmm0, RESULT+16(%rbp)
    movq %xmm1, RESULT+24(%rbp)
    lea RESULT(%rbp), %rdi
    call call_leave
    mov RESULT+0(%rbp), %rax
    mov RESULT+8(%rbp), %rdx
    movq RESULT+16(%rbp), %xmm0
    movq RESULT+24(%rbp), %xmm1
    .cfi_remember_state
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
.Lstep_aside:
    .cfi_restore_state
    restore_arguments
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    jmp *(%r11)
    .cfi_endproc
    .size intercept, .-intercept

    .section .note.GNU-stack, "", @progbits
