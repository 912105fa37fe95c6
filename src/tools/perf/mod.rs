//! The `perf_` tools.

mod measure;
mod pictures;
mod reports;
mod subject;

use super::target_file::TargetFile;
use super::{Catalog, Context, Effect};

pub(super) fn register(catalog: &mut Catalog) {
    catalog.add::<measure::Stat>();
    catalog.add::<measure::Record>();
    catalog.add::<reports::PerfReport>();
    catalog.add::<reports::TopFunctions>();
    catalog.add::<reports::Callers>();
    catalog.add::<reports::HotLines>();
    catalog.add::<reports::Diff>();
    catalog.add::<pictures::Heatmap>();
    catalog.add::<pictures::OpenHotspot>();
}

/// Models send an empty string for an argument that they mean to leave out.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

fn limit(asked: Option<usize>, usual: usize) -> anyhow::Result<usize> {
    super::commands::bounded("limit", asked, usual, 1000)
}

/// An error quotes the first line of a file that is no profile, so a key file needs approval here too.
async fn effect_of_reading(files: &[&Option<String>], context: &Context) -> anyhow::Result<Option<Effect>> {
    for file in files.iter().filter_map(|file| given(file)) {
        if let Some(effect) = TargetFile::find(file, context).await?.read_effect(false) {
            return Ok(Some(effect));
        }
    }
    Ok(None)
}
