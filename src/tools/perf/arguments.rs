//! The arguments that several `perf_` tools take.

use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect};

/// Models send an empty string for an argument that they mean to leave out.
pub(super) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

pub(super) fn limit(asked: Option<usize>, usual: usize) -> anyhow::Result<usize> {
    crate::tools::commands::bounded("limit", asked, usual, 1000)
}

/// An error quotes the first line of a file that is no profile, so a key file needs approval here too.
pub(super) async fn effect_of_reading(
    files: &[&Option<String>],
    context: &Context,
) -> anyhow::Result<Option<Effect>> {
    for file in files.iter().filter_map(|file| given(file)) {
        if let Some(effect) = TargetFile::find(file, context).await?.read_effect(false) {
            return Ok(Some(effect));
        }
    }
    Ok(None)
}
