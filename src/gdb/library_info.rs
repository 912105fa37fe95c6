//! Where libc's debug info is installed, reading it takes gdb longer than all the rest of a short run.

use std::sync::atomic::{AtomicBool, Ordering};

use super::debugger::Debugger;
use super::python::{self, Module};
use crate::bus::Scope;

static LIBRARY_INFO: Module = python::module!("library_info", []);

python::functions! {
    in LIBRARY_INFO;
    fn defer() -> ();
    fn read() -> ();
}

#[derive(Default)]
struct IsDeferred(AtomicBool);

impl Debugger {
    /// Call it between the load and the start. A gdb without Python reads it as usual.
    pub async fn defer_library_info(&self, scope: &Scope) {
        let is_deferred = self.python(defer(), scope).await.is_ok();
        self.extension::<IsDeferred>().0.store(is_deferred, Ordering::Relaxed);
    }

    pub fn has_deferred_library_info(&self) -> bool {
        self.extension::<IsDeferred>().0.load(Ordering::Relaxed)
    }

    /// Call it before a second process is followed. Without the debug info, frames in libraries lack lines.
    pub async fn read_library_info(&self, scope: &Scope) {
        if self.extension::<IsDeferred>().0.swap(false, Ordering::Relaxed) {
            let _ = self.python(read().within(self.settings.gdb.timeouts.attach_seconds.0), scope).await;
        }
    }
}
