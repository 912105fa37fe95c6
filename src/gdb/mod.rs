//! Drives gdb through its machine interface.
