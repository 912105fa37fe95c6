//! A fix that has passed `fix_check`. No other is offered.

use serde::{Deserialize, Serialize};

use super::edit::Edit;
use crate::protocol::chat::CitedLine;
use crate::protocol::triage::{Report, Site};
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
    /// How many other runs and tests pass with it, as they did without.
    pub passing: usize,
}

impl TestedFix {
    pub(super) fn edit(&self) -> Edit {
        Edit { path: self.path.clone(), lines: self.line..=self.last_line, new_text: self.new_text.clone() }
    }

    pub(super) fn changes(&self, place: &CitedLine) -> bool {
        file_name(&self.path) == place.file && (self.line..=self.last_line).contains(&place.line)
    }

    fn changes_site(&self, site: &Site) -> bool {
        let cited = |(file, line)| CitedLine { file: file_name(file).into(), line };
        site.file.as_deref().zip(site.line).is_some_and(|place| self.changes(&cited(place)))
    }

    /// Whether more speaks for it than the one run that it was made to pass. Many a wrong change mends that run.
    pub(super) fn is_borne_out(&self, report: Option<&Report>) -> bool {
        self.passing > 0 || report.and_then(Report::site_of_cause).is_some_and(|it| self.changes_site(it))
    }

    pub(super) fn markdown(&self, report: Option<&Report>) -> String {
        let diff = self.diff.trim_end();
        let fence = if diff.contains("```") { "````" } else { "```" };
        let cause = report.and_then(Report::site_of_cause);
        let caveat = cause.filter(|site| site.line.is_some() && !self.changes_site(site)).map(|site| {
            format!(" It leaves the cause at {site} as it is, so it may only treat the symptom.")
        });
        let (name, shows) = (file_name(&self.path), &self.shows);
        format!(
            "**Tested fix** of {name}:\n\n{fence}diff\n{diff}\n{fence}\n\n{shows}{}",
            caveat.unwrap_or_default()
        )
    }

    /// For one that is not borne out. It names the place alone, since the code is most likely wrong.
    pub(super) fn as_lead(&self) -> String {
        format!(
            "No fix is offered. A change at {}:{} makes this one run pass, but nothing can show whether it breaks \
             the rest. Name a run that works with `--passing`, or give the project tests.",
            file_name(&self.path),
            self.line
        )
    }
}
