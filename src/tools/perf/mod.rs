//! The `perf_` tools.

mod measure;
mod pictures;
mod reports;
mod subject;

use super::Catalog;

pub(super) fn register(catalog: &mut Catalog) {
    catalog.add::<measure::Stat>();
    catalog.add::<measure::Record>();
    catalog.add::<reports::Report>();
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
