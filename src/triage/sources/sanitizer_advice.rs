//! Where memory was damaged, a build with a sanitizer would stop at the first bad access. This finds its command.

use anyhow::Result;
use async_trait::async_trait;

use crate::protocol::triage::Kind;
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
        let Some(program) = means.debuggee.gdb.executable() else { return Ok(()) };
        // Advice that cannot be given is no loss.
        let project = means.debuggee.project(&program, means.build).await;
        case.sanitizer_build = project.ok().and_then(|it| it.sanitizer_command());
        Ok(())
    }
}
