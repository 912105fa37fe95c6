//! The small changes that code can try by itself, at a build each, where a small model's fix has fallen short.

use anyhow::Result;

use super::Turn;
use super::fixing::Checked;
use crate::agent::edit::Edit;
use crate::agent::listing::Listed;

const MAX_NEAR_MISSES: usize = 8;

impl Turn<'_> {
    /// Whether the refuted `edit` passes once the lines next to it are changed alike.
    pub(super) async fn passes_with_neighbours(&mut self, edit: &Edit, function: &Listed) -> Result<bool> {
        let Some(wider) = edit.with_neighbours(function.file.text(), &function.lines) else {
            return Ok(false);
        };
        Ok(matches!(self.test_fix(&wider).await?.0, Checked::Passed))
    }

    /// Tries the commonest slips on the line of an established cause. Where several pass, the runs cannot tell a fix from
    /// luck, so none is kept.
    pub(super) async fn try_near_misses(&mut self, function: &Listed, tried: &[Edit]) -> Result<()> {
        let _progress = self.scope.progress(format!("Trying small changes to {}", function.name));
        let (line, mut passed) = (function.site().line.unwrap_or(0), Vec::new());
        let edit = |new_text| Edit { path: function.file.path.clone(), lines: line..=line, new_text };
        let edits = function.file.syntax.near_misses(line).into_iter().take(MAX_NEAR_MISSES).map(edit);
        for edit in Vec::from_iter(edits.filter(|it| !tried.contains(it))) {
            match self.test_fix(&edit).await?.0 {
                Checked::Untestable => return Ok(()),
                Checked::Refuted => _ = self.passes_with_neighbours(&edit, function).await?,
                Checked::Passed | Checked::Slip => {}
            }
            passed.extend(self.talk.memory.fix.take());
        }
        self.talk.memory.fix = passed.pop().filter(|_| passed.is_empty());
        Ok(())
    }
}
