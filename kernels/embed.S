    .section .rodata
.irp name, kernels, mark
    .globl \name\()_ptx
    .hidden \name\()_ptx
\name\()_ptx:
    .incbin "kernels/\name\().ptx"
    .byte 0
.endr

    .section .note.GNU-stack, "", %progbits
