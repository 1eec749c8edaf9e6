    .section .rodata
    .globl kernels_ptx
    .hidden kernels_ptx
kernels_ptx:
    .incbin "kernels/kernels.ptx"
    .byte 0

    .section .note.GNU-stack, "", %progbits
