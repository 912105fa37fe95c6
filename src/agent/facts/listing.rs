//! The source that a model needs to judge the facts, so that it need not ask for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::bus::Scope;
use crate::gdb::{Debugger, shorten};
use crate::program::syntax::{Function, Syntax};
use crate::protocol::triage::Site;
use crate::text::printable;

const MAX_LINES: usize = 48;
/// Of a longer function, only the lines around the site are shown.
const MAX_FUNCTION_LINES: u32 = 24;
const LINES_AROUND: u32 = 6;
const MAX_LINE_BYTES: usize = 160;

/// The functions that hold `sites` and, with `widely`, those of the same file that they call or are called by.
pub(super) async fn around(sites: &[Site], widely: bool, debugger: &Debugger, scope: &Scope) -> String {
    let mut files = BTreeMap::new();
    for path in sites.iter().filter_map(|site| site.file.as_deref()) {
        if let (false, Ok(source)) = (files.contains_key(path), debugger.source(path, scope).await) {
            files.insert(path, (Syntax::new(path, source.text().into()).functions(), source));
        }
    }
    let mut wanted: VecDeque<_> =
        sites.iter().filter_map(|site| Some((site.file.as_deref()?, site.line?, widely))).collect();
    let mut chosen = BTreeSet::new();
    while let Some((path, line, widely)) = wanted.pop_front() {
        let Some((functions, _)) = files.get(path) else { continue };
        let function = functions.iter().find(|it| it.lines.contains(&line));
        let (first, last) = function.map_or((1, u32::MAX), |it| (*it.lines.start(), *it.lines.end()));
        let lines = match last - first < MAX_FUNCTION_LINES {
            true => first..=last,
            false => {
                first.max(line.saturating_sub(LINES_AROUND))..=last.min(line.saturating_add(LINES_AROUND))
            }
        };
        let new: Vec<_> = lines.map(|line| (path, line)).filter(|it| !chosen.contains(it)).collect();
        if chosen.len() + new.len() <= MAX_LINES {
            chosen.extend(new);
        }
        if let Some(function) = function.filter(|_| widely) {
            let is_near =
                |it: &&Function| function.calls.contains(&it.name) || it.calls.contains(&function.name);
            wanted.extend(functions.iter().filter(is_near).map(|it| (path, *it.lines.start(), false)));
        }
    }

    let (mut text, mut current) = (String::new(), "");
    for (path, line) in chosen {
        let code = files.get(path).and_then(|(_, source)| source.line(line));
        let Some(code) = code.filter(|code| !code.trim().is_empty()) else { continue };
        if std::mem::replace(&mut current, path) != path {
            text += &format!("Source of {path}:\n");
        }
        text += &format!("{line} {}\n", shorten(code.trim_end(), MAX_LINE_BYTES));
    }
    printable(text.trim_end()).into()
}
