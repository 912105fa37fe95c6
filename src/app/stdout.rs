//! Standard output. A reader that has left is no error, and any other failure decides the exit status.

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_LOST: AtomicBool = AtomicBool::new(false);

/// The first failure is told.
pub fn write(text: &str) {
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
        && error.kind() != ErrorKind::BrokenPipe
        && !IS_LOST.swap(true, Relaxed)
    {
        let _ = writeln!(std::io::stderr(), "backtrail: cannot write the output: {error}");
    }
}

/// Whether some of stdout could not be written, although its reader had not left.
pub fn is_lost() -> bool {
    IS_LOST.load(Relaxed)
}
