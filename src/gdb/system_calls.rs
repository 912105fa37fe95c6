//! Keeps a pause from reaching the program as EINTR.
//!
//! Linux restarts most system calls that a stop interrupts, but fails `epoll_wait`, `sigtimedwait`, `semop`, socket
//! calls with a time-out and a few more with EINTR (see signal(7)). While the thread stands still, that result is
//! in a register, and is changed here to the kernel's own ERESTARTNOHAND. The kernel then makes the call again,
//! unless a signal handler runs first, in which case the program gets its EINTR as it should.
//!
//! Only x86 allows this. The kernels of AArch64, ARM and RISC-V decide on a restart before they stop the thread,
//! and write the result over the call's first argument.

use super::mi::{Console, Language, Request};

/// A line for gdb's console, in C. -4 is EINTR and -0x202 is ERESTARTNOHAND. `close` (3, and 6 on i386) is left
/// out, since it has done its work even when it fails.
const RESTART: &str = "thread apply all -q -s output \
    !$_isvoid($orig_rax) ? $rax == -4 && $orig_rax >= 0 && $orig_rax != 3 && ($rax = -0x202) : \
    !$_isvoid($orig_eax) && $eax == -4 && $orig_eax >= 0 && $orig_eax != 6 && ($eax = -0x202)";

/// The same for a console in any language.
pub fn restart_line() -> String {
    format!("with language c -- {RESTART}")
}

pub(super) fn restart() -> impl Request<Reply = String> {
    Console(RESTART.into()).language(Language::C).with_users_styles()
}

/// The same as a line of MI, for a watchdog.
pub(super) fn restart_command() -> String {
    restart().command().line()
}
