//! The `perf_` tools.

mod arguments;
mod measure;
mod pictures;
mod reports;
mod subject;

use super::Catalog;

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
