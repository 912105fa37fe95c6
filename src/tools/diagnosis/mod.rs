//! Experiments on the loaded program: where its output came from, an A/B pair, and a patch.

mod ab_test;
mod fix;
mod output_origin;

use super::Catalog;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<output_origin::OutputOrigin>();
    catalog.add::<ab_test::AbTest>();
    catalog.add::<fix::FixTry>();
}
