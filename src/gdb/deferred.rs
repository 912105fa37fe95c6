//! No setting keeps a condition from calling a function at a later stop, so it is judged by its types beforehand.

use super::Debugger;
use super::classify::{Deferred, has_accessor};
use super::python::{self, Module};
use crate::bus::Scope;

static DEFERRED: Module = python::module!("deferred", []);

python::functions! {
    in DEFERRED;
    fn may_overload(place: &str, breakpoint: Option<u32>, expression: &str) -> bool;
}

impl Debugger {
    /// Also true where gdb cannot tell, as for code that is not loaded yet.
    pub async fn may_call_later(&self, deferred: Deferred<'_>, scope: &Scope) -> bool {
        let Deferred { place, breakpoint, expression } = deferred;
        has_accessor(expression)
            || self.python(may_overload(place, breakpoint, expression), scope).await.unwrap_or(true)
    }
}
