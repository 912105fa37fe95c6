ENTRY(service_main)
SECTIONS {
    . = 0;
    .text : { *(.text*) *(.rodata* .srodata*) }
    .data : { *(.data* .sdata* .bss* .sbss*) }
}
