//! Experiments on the loaded program: where its output came from, an A/B pair, a patch, and triage's methods.

mod ab_test;
mod fix;
mod methods;
mod output_origin;

use super::Catalog;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<output_origin::OutputOrigin>();
    catalog.add::<ab_test::AbTest>();
    catalog.add::<fix::FixCheck>();
    catalog.add::<fix::FixTry>();
    catalog.add::<methods::RunsContrast>();
    catalog.add::<methods::InputShrink>();
    catalog.add::<methods::Intervene>();
    catalog.add::<methods::HistoryBisect>();
    catalog.add::<methods::RunRepeat>();
}
