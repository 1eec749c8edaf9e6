// The code that a program reaches in place of a library's function.
//
// One routine serves every signature: it saves the argument registers as a struct call_registers
// (thread.h), calls the real function with those and a copy of the stack arguments, and returns what
// it returned. The API description says where each argument lies and how many words to copy.

#include "shim/intercept/thunks.h"

#define FRAME 160
#define RESULT (0 - FRAME)
#define INTEGERS (32 - FRAME)
#define FLOATS (80 - FRAME)
#define VECTOR_COUNT (144 - FRAME)
#define BINDING (152 - FRAME)

.macro load_thread
    mov current_thread@gottpoff(%rip), %r10
    mov %fs:(%r10), %r10
.endm

.macro open_frame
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
    mov %r11, BINDING(%rbp)
.endm

.macro close_frame exit:vararg
    .cfi_remember_state
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    \exit
    .cfi_restore_state
.endm

.macro restore_arguments
    mov INTEGERS+0(%rbp), %rdi
    mov INTEGERS+8(%rbp), %rsi
    mov INTEGERS+16(%rbp), %rdx
    mov INTEGERS+24(%rbp), %rcx
    mov INTEGERS+32(%rbp), %r8
    mov INTEGERS+40(%rbp), %r9
    mov BINDING(%rbp), %r11
    testb $SHORTCUT_NO_FLOATS, BINDING_SHORTCUTS(%r11)
    jnz 1f
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq FLOATS+8*\n(%rbp), %xmm\n
    .endr
    mov VECTOR_COUNT(%rbp), %rax
1:
.endm

// Most calls of a framework are queries. This is what call_enter and call_leave would do for one.
// It goes on at .Lrecord or .Lpass if the call needs more, or less.
.macro count_or_go_on
    load_thread
    test %r10, %r10
    jz .Lrecord
    testb $SHORTCUT_DESCRIBED, BINDING_SHORTCUTS(%r11)
    jz .Lrecord
    cmpq $0, THREAD_BUSY(%r10)
    jne .Lrecord
    mov THREAD_DEPTH(%r10), %eax // free, since no described function is variadic
    shl $OPEN_CALL_SHIFT, %eax
    jnz 3f
    testb $SHORTCUT_COUNT_OUTER, BINDING_SHORTCUTS(%r11)
    jz .Lrecord
2:
    .cfi_remember_state
    open_frame
    mov %rsp, THREAD_BUSY(%r10)
    incl THREAD_DEPTH(%r10)
    mov %rsp, THREAD_OPEN(%r10,%rax)
    movzwl BINDING_INDEX(%r11), %r11d
    mov %r11d, THREAD_OPEN+OPEN_CALL_FUNCTION(%r10,%rax) // and so it is not recorded
    mov THREAD_COUNTED(%r10), %rax
    incq (%rax,%r11,8)
    movq $0, THREAD_BUSY(%r10)
    mov BINDING(%rbp), %r11
    call *(%r11)
    load_thread
    test %eax, %eax
    jnz .Lleave
    test %r10, %r10
    jz .Lleave
    mov %rsp, THREAD_BUSY(%r10)
    mov THREAD_DEPTH(%r10), %ecx
    sub $1, %ecx
    jc .Lleave
    mov %ecx, %esi
    shl $OPEN_CALL_SHIFT, %esi
    cmp %rsp, THREAD_OPEN(%r10,%rsi)
    jne .Lleave
    cmpb $0, THREAD_OPEN+OPEN_CALL_IS_RECORDED(%r10,%rsi)
    jne .Lleave
    mov %ecx, THREAD_DEPTH(%r10)
    movq $0, THREAD_BUSY(%r10)
    close_frame ret
    .cfi_restore_state
3:
    cmp %rsp, THREAD_OPEN-(1<<OPEN_CALL_SHIFT)(%r10,%rax)
    jbe .Lrecord // longjmp has left that call
    cmp $THREAD_MAX_DEPTH<<OPEN_CALL_SHIFT, %eax
    je .Lpass
    // cuDNN's front library passes each call on to a function of the same name in another.
    movzwl THREAD_OPEN+OPEN_CALL_FUNCTION-(1<<OPEN_CALL_SHIFT)(%r10,%rax), %eax
    cmp BINDING_INDEX(%r11), %ax
    jne 4f
    mov THREAD_DEPTH(%r10), %eax
    shl $OPEN_CALL_SHIFT, %eax
    mov THREAD_OPEN-(1<<OPEN_CALL_SHIFT)(%r10,%rax), %rax
    cmp %r11, BINDING+FRAME(%rax)
    jne .Lpass
4:
    mov THREAD_DEPTH(%r10), %eax
    shl $OPEN_CALL_SHIFT, %eax
    testb $SHORTCUT_COUNT_INNER, BINDING_SHORTCUTS(%r11)
    jnz 2b
    jmp .Lrecord
.endm

    .text
    .globl long_thunks, thunks
    .hidden long_thunks, thunks

// The most frequent queries have their own copies of that. In shared code the processor would
// mispredict the branches and the call, since the program has long pushed their history out.
    .type long_thunks, @function
    .balign 4096
long_thunks:
    .set index, 0
    .rept LONG_THUNKS
    .cfi_startproc
    .cfi_personality 0x1b, call_unwound
    endbr64
    lea bindings+index*BINDING_BYTES(%rip), %r11
    count_or_go_on
    .cfi_endproc
    .set index, index+1
    .org long_thunks+index*LONG_THUNK_BYTES
    .endr
    .size long_thunks, .-long_thunks

    .type intercept, @function
intercept:
    .cfi_startproc
    .cfi_personality 0x1b, call_unwound
    count_or_go_on
.Lpass:
    jmp *(%r11)

.Lrecord:
    open_frame
    testb $SHORTCUT_NO_FLOATS, BINDING_SHORTCUTS(%r11)
    jnz 1f
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq %xmm\n, FLOATS+8*\n(%rbp)
    .endr
    mov %rax, VECTOR_COUNT(%rbp)
1:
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
.Lleave:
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
    close_frame ret
.Lstep_aside:
    restore_arguments
    close_frame jmp *(%r11)
    .cfi_endproc
    .size intercept, .-intercept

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

    .section .note.GNU-stack, "", @progbits
