//! Finds the command for a build that would tell more: one with debug info, or with a sanitizer where memory was damaged.

use anyhow::Result;
use async_trait::async_trait;

use crate::protocol::triage::Kind;
use crate::triage::case::Case;
use crate::triage::failure::{Gap, Symptom};
use crate::triage::source::{Cost, Means, Source};

pub struct BuildAdvice;

fn wants_sanitizer(case: &Case) -> bool {
    use Kind::{BadAccess, BadJump, BufferOverflow, DoubleFree, HeapCorruption};
    matches!(case.failure.kind(), BufferOverflow | HeapCorruption | DoubleFree | BadAccess | BadJump)
        && !matches!(case.failure.symptom, Symptom::Checker { .. })
}

#[async_trait]
impl Source for BuildAdvice {
    fn activity(&self) -> &'static str {
        "Finding how the program is built"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        let wants_debug_info = case.failure.gaps.iter().any(|gap| matches!(gap, Gap::NoDebugInfo));
        (wants_debug_info || wants_sanitizer(case)).then_some(Cost::Reading)
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let Some(program) = means.debuggee.gdb.executable() else { return Ok(()) };
        // Advice that cannot be given is no loss.
        let Ok(project) = means.debuggee.project(&program, means.build).await else { return Ok(()) };
        case.debug_build = project.debug_command().filter(|_| means.debuggee.gdb.lacks_debug_info());
        case.sanitizer_build = project.sanitizer_command().filter(|_| wants_sanitizer(case));
        Ok(())
    }
}
