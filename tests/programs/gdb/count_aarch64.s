// Counts to three and exits with that. It needs only an assembler.
    .global _start
    .type _start, %function
_start:
    mov x0, #0
    .global again
    .type again, %function
again:
    add x0, x0, #1
    cmp x0, #3
    b.ne again
    mov x8, #93
    svc #0
