//! Where no value was traced, the source still tells which lines feed the one that fails.

use super::Facts;
use crate::bus::Scope;
use crate::gdb::Debugger;
use crate::parse::fault::outline;
use crate::protocol::triage::Site;

const MAX_SUSPECTS: usize = 2;

/// `repeats` is for a program that is slow or spins: what matters then is what ends the loop.
pub(super) async fn add(facts: &mut Facts, repeats: bool, debugger: &Debugger, scope: &Scope) {
    let Some(site @ Site { file: Some(file), line: Some(line), .. }) = &facts.sites.first().cloned() else {
        return;
    };
    let Ok(source) = debugger.source(file, scope).await else { return };
    let (writes, reader) = match repeats {
        true => (outline::loop_steps(source.text(), *line), "the loop's condition"),
        false => (outline::inputs(source.text(), *line), "the failing line"),
    };
    for (line, name) in writes.into_iter().take(MAX_SUSPECTS) {
        let suspect = Site { line: Some(line), code: None, ..site.clone() };
        facts.add_unshown(&format!("By the source alone, {suspect} sets `{name}`, which {reader} reads."));
        facts.leads.push(suspect);
    }
}
