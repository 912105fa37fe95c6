//! A fix that has passed `fix_check`. No other is offered.

use serde::{Deserialize, Serialize};

use super::edit::Edit;
use crate::protocol::chat::CitedLine;
use crate::protocol::triage::Report;
use crate::text::file_name;

pub(super) const FIX_CHECK: &str = "fix_check";
pub(super) const FIX_TRY: &str = "fix_try";
/// How the message begins that tells the model the result of a trial. It quotes code that may have failed.
pub(super) const TESTED: &str = "Your fix was tested in a copy,";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestedFix {
    pub path: String,
    pub line: u32,
    pub last_line: u32,
    pub new_text: String,
    pub diff: String,
    /// What the runs showed, and what they leave open.
    pub shows: String,
}

impl TestedFix {
    pub(super) fn edit(&self) -> Edit {
        Edit { path: self.path.clone(), lines: self.line..=self.last_line, new_text: self.new_text.clone() }
    }

    pub(super) fn changes(&self, place: &CitedLine) -> bool {
        file_name(&self.path) == place.file && (self.line..=self.last_line).contains(&place.line)
    }

    pub(super) fn markdown(&self, report: Option<&Report>) -> String {
        let diff = self.diff.trim_end();
        let fence = if diff.contains("```") { "````" } else { "```" };
        let cause =
            report.filter(|it| it.cause.is_some()).and_then(|it| it.suspects.first()).map(|it| &it.site);
        let is_changed = |file: &str, line| self.changes(&CitedLine { file: file_name(file).into(), line });
        let left = cause.filter(|site| {
            site.file.as_deref().zip(site.line).is_some_and(|(file, line)| !is_changed(file, line))
        });
        let caveat = left.map(|site| {
            format!(" It leaves the cause at {site} as it is, so it may only treat the symptom.")
        });
        let (name, shows) = (file_name(&self.path), &self.shows);
        format!(
            "**Tested fix** of {name}:\n\n{fence}diff\n{diff}\n{fence}\n\n{shows}{}",
            caveat.unwrap_or_default()
        )
    }
}
