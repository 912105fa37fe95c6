//! Where memory was damaged, a build with a sanitizer would stop at the first bad access. This finds its command.

use anyhow::Result;
use async_trait::async_trait;

use crate::protocol::triage::Kind;
use crate::run::build::Project;
use crate::triage::case::Case;
use crate::triage::failure::Symptom;
use crate::triage::source::{Cost, Means, Source};

pub struct SanitizerAdvice;

#[async_trait]
impl Source for SanitizerAdvice {
    fn activity(&self) -> &'static str {
        "Finding how the program is built"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        use Kind::{BadAccess, BadJump, BufferOverflow, DoubleFree, HeapCorruption};
        let is_damage =
            matches!(case.failure.kind(), BufferOverflow | HeapCorruption | DoubleFree | BadAccess | BadJump);
        (is_damage && !matches!(case.failure.symptom, Symptom::Checker { .. })).then_some(Cost::Reading)
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (gdb, scope) = (&means.debuggee.gdb, &means.debuggee.scope);
        let Some(program) = gdb.executable() else { return Ok(()) };
        // Advice that cannot be given is no loss.
        case.sanitizer_build = Project::find(gdb.target(), &program, means.build, scope)
            .await
            .ok()
            .and_then(|it| it.sanitizer_command());
        Ok(())
    }
}
