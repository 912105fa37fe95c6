//! For a line that is slow, the source tells which lines move its loop on.

use crate::bus::Scope;
use crate::gdb::Debugger;
use crate::program::syntax::Syntax;
use crate::protocol::triage::Site;

const MAX_STEPS: usize = 2;

/// Each with the name that it sets.
pub(super) async fn loop_steps(site: &Site, debugger: &Debugger, scope: &Scope) -> Vec<(Site, String)> {
    let Site { file: Some(file), line: Some(line), .. } = site else { return Vec::new() };
    let Ok(source) = debugger.source(file, scope).await else { return Vec::new() };
    let source = Syntax::new(file, source.text().into());
    let innermost = source.loops_around(*line).into_iter().next();
    let steps = innermost.iter().flat_map(|innermost| source.steps_of(innermost)).take(MAX_STEPS);
    steps.map(|step| (Site { line: Some(step.line), code: None, ..site.clone() }, step.target)).collect()
}
