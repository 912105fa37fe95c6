//! What code can find out before the model is asked.

use crate::bus::Scope;
use crate::tools::Registry;

/// Empty when there is no program to speak of.
pub(super) async fn gather(registry: &Registry, _scope: &Scope) -> String {
    registry.services.subject.as_ref().map(|subject| format!("Debugging: {subject}")).unwrap_or_default()
}
