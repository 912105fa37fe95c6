//! What the layer above needs to count a program's starts, to watch them and to contain them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use super::mi::{Console, Request};
use super::placement::Route;
use super::{Debugger, lock};

#[derive(Default)]
struct StartCounter(Mutex<Option<Arc<AtomicU32>>>);

impl Debugger {
    /// Each start from now on adds one to `counter`, whoever causes it. Gives the counter that it replaces.
    pub fn count_starts(&self, counter: Option<Arc<AtomicU32>>) -> Option<Arc<AtomicU32>> {
        std::mem::replace(&mut lock(&self.extension::<StartCounter>().0), counter)
    }

    pub(super) fn count_start(&self) {
        if let Some(counter) = &*lock(&self.extension::<StartCounter>().0) {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Whether its program runs in a sandbox.
    pub fn is_contained(&self) -> bool {
        self.target().enclosure().is_some()
    }

    /// Whether gdb runs beside the program, and not behind gdbserver or a stub.
    pub fn is_native(&self) -> bool {
        self.placement.route == Route::Native
    }

    /// Of the program's terminal, on its machine.
    pub fn terminal_path(&self) -> String {
        self.terminal.path()
    }

    /// `path` must lead to the program's terminal in another way. gdbserver keeps the one that it was started with.
    pub fn use_terminal(&self, path: &str) {
        self.terminal.rename(path);
        self.tell(self.is_native().then(|| Console(format!("set inferior-tty {path}")).with_users_styles()));
    }
}
