//! What must last as long as gdb is connected to a program that does not run beside it.

use tempfile::TempDir;

use super::transport::gdbserver::Gdbserver;
use super::transport::qemu::Qemu;
use crate::exec::Tunnel;

#[derive(Default)]
pub(super) struct Connection {
    pub server: Option<Gdbserver>,
    pub tunnel: Option<Tunnel>,
    /// Of the target's files.
    pub copies: Vec<TempDir>,
    /// The sysroot of a core from the target, if the user named none.
    pub libraries: Option<TempDir>,
    pub qemu: Option<Qemu>,
    /// The debugger's count of moves while QEMU was still at its reset vector.
    pub moves_at_reset: u64,
}
