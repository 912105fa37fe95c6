ENTRY(_start)
PHDRS { code PT_LOAD FLAGS(5); data PT_LOAD FLAGS(6); }
SECTIONS {
    . = 0x80000000;
    .text : { KEEP(*(.text.entry)) *(.text*) } :code
    .rodata : { *(.rodata* .srodata*) } :code
    . = 0x80010000;
    .data : { *(.data* .sdata*) } :data
    . = 0x80011000;
    .bss : { *(.bss.ctrl) *(.bss.mailbox) KEEP(*(.bss.service_area)) *(.bss* .sbss*) } :data
    stack_top = 0x80020000;
}
