//! Where the failing run first goes another way than the passing run that is most like it, and the values of each there.

use anyhow::Result;
use async_trait::async_trait;

use super::reproduction;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::{self, Site, Way};
use crate::run::Startup;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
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
        let way_of = async |run: &Invocation, address| -> Result<Option<Evidence>> {
            let mut past =
                Box::pin(reproduction::open_run(means, &Startup::new(run.clone()), &case.failure)).await?;
            let way = async {
                if !past.first_arrival_in(&branch.module, address).await? {
                    return Ok(None);
                }
                let values = naming::telling(&naming::on_line(&past.scene, 0, &site).await?);
                let seen = Evidence::observed(Claim::Decided, past.scene.site(0).await?);
                Ok(Some(Evidence { values, mark: Some(past.mark()), ..seen }))
            };
            let way = Box::pin(way).await;
            past.timeline.close().await.and(way)
        };
        let (ours, theirs) = tokio::join!(Box::pin(way_of(failing, ours)), Box::pin(way_of(passing, theirs)));
        let ways = [ours?, theirs?];
        let [values, theirs] = ways.clone().map(|way| way.map(|it| it.values).unwrap_or_default());
        let [failing, passing] = ways.clone().map(|way| way.map(told).unwrap_or_default());
        let name = nearest.name.clone();
        case.results.parting =
            Some((triage::Parting { site: site.clone(), name: name.clone(), failing, passing }, ways));
        case.evidence
            .push(Evidence { values, ..Evidence::observed(Claim::Parted { passing: name, theirs }, site) });
        Ok(())
    }
}

fn told(way: Evidence) -> Way {
    Way { next: way.site, values: way.values.iter().map(ToString::to_string).collect() }
}
