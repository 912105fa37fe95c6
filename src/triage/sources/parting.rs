//! Where the failing run first goes another way than the passing run that is most like it, and the values of each there.

use anyhow::Result;
use async_trait::async_trait;

use super::reproduction;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::Site;
use crate::run::Startup;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::probe::Datum;
use crate::triage::scene::naming;
use crate::triage::source::{Cost, Means, Source};

pub struct Parting;

#[async_trait]
impl Source for Parting {
    fn activity(&self) -> &'static str {
        "Finding where it parts from a run that passes"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        (case.has_passing_runs() && !case.results.spectrum.is_empty()).then_some(Cost::Search(12))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (Some(spectrum), Some(failing)) =
            (means.bench.opened().and_then(|it| it.spectrum.as_ref()), &case.run)
        else {
            return Ok(());
        };
        let Some((nearest, passing)) = spectrum.passing.iter().find_map(|it| Some((it, it.run.as_ref()?)))
        else {
            return Ok(());
        };
        let blocks = &spectrum.survey.blocks;
        let branch_to = |&ours: &usize| {
            let (block, address) = (&blocks[ours], blocks[ours].address());
            let shared = (0..blocks.len()).filter(|&it| {
                nearest.covers[it] && !spectrum.is_test[it] && blocks[it].module == block.module
            });
            shared.map(|it| &blocks[it]).find_map(|branch| match branch.ways()? {
                [one, other] | [other, one] if one == address => Some((branch, address, other)),
                _ => None,
            })
        };
        let only_ours = spectrum.survey.order.iter().filter(|&&block| !nearest.covers[block]);
        let Some((branch, ours, theirs)) = only_ours.into_iter().find_map(branch_to) else { return Ok(()) };
        let site = means.debuggee.probe().quoted(Site::clone(&branch.site)).await?;
        let values_in = async |run: &Invocation, address| -> Result<Vec<Datum>> {
            let mut past =
                Box::pin(reproduction::open_run(means, &Startup::new(run.clone()), &case.failure)).await?;
            let values = async {
                let has_arrived = past.first_arrival_in(&branch.module, address).await?;
                Ok(if has_arrived {
                    naming::telling(&naming::on_line(&past.scene, 0, &site).await?)
                } else {
                    Vec::new()
                })
            };
            let values = Box::pin(values).await;
            past.timeline.close().await.and(values)
        };
        let (values, theirs) =
            tokio::join!(Box::pin(values_in(failing, ours)), Box::pin(values_in(passing, theirs)));
        let claim = Claim::Parted { passing: nearest.name.clone(), theirs: theirs? };
        case.evidence.push(Evidence { values: values?, ..Evidence::observed(claim, site) });
        Ok(())
    }
}
