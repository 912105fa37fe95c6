//! Spends one budget on the sources, the cheapest first.

use std::time::Instant;

use anyhow::Result;

use super::case::{Case, Setback};
use super::past::Mark;
use super::source::{Cost, Means, Source};
use crate::bus::Cancelled;

pub struct Plan<'a> {
    /// Those that have not had their turn.
    sources: Vec<&'a dyn Source>,
    /// No source that costs more is used.
    ceiling: Cost,
}

impl<'a> Plan<'a> {
    pub fn new(sources: &[&'a dyn Source], ceiling: Cost) -> Self {
        Self { sources: sources.to_vec(), ceiling }
    }

    /// Of equals, the one that is listed first.
    fn next(&mut self, case: &Case) -> Option<(&'a dyn Source, Cost)> {
        let offers =
            self.sources.iter().enumerate().filter_map(|(index, source)| Some((source.cost(case)?, index)));
        let (cost, index) = offers.min().filter(|(cost, _)| *cost <= self.ceiling)?;
        Some((self.sources.remove(index), cost))
    }

    /// The case is published before each source that takes a while, and when the search is interrupted.
    pub async fn carry_out(mut self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        while let Some((source, cost)) = self.next(case) {
            let _progress = (cost > Cost::Reading).then(|| means.debuggee.scope.progress(source.activity()));
            if cost > Cost::Reading && Instant::now() >= means.deadline {
                case.setbacks.push(Setback::OutOfTime);
                return Ok(());
            } else if matches!(cost, Cost::Search(_)) {
                (means.publish)(case);
            }
            case.sources.push(source.name());
            match source.gather(case, means).await {
                Err(error) if error.is::<Cancelled>() => {
                    (means.publish)(case);
                    return Err(error);
                }
                Err(error) => case.setbacks.push(Setback::Failed { activity: source.activity(), error }),
                Ok(()) => {}
            }
            let has_come_to = |mark: &Mark| mark.moment.route().is_ok_and(|route| !route.stages.is_empty());
            let fault = means.past.as_ref().map(|past| past.fault.clone()).filter(has_come_to);
            case.end = fault.filter(|_| case.is_reproduced != Some(false)).or(case.end.take());
        }
        if means.startup.is_some() && self.sources.iter().any(|source| source.cost(case).is_some()) {
            case.setbacks.push(Setback::NotAsked);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::triage::failure::{Failure, Health, Symptom};

    struct Offer(&'static str, Option<Cost>);

    #[async_trait::async_trait]
    impl Source for Offer {
        fn activity(&self) -> &'static str {
            self.0
        }

        fn cost(&self, _: &Case) -> Option<Cost> {
            self.1
        }

        async fn gather(&self, _: &mut Case, _: &mut Means<'_>) -> Result<()> {
            Ok(())
        }
    }

    #[test]
    fn the_cheapest_that_applies_comes_first_and_none_comes_twice() {
        let case = Case::new(Failure::new(Symptom::Healthy(Health::Ended)));
        let sources: [&dyn Source; 4] = [
            &Offer("slow", Some(Cost::Search(9))),
            &Offer("idle", None),
            &Offer("check", Some(Cost::Check(20))),
            &Offer("read", Some(Cost::Reading)),
        ];
        let order = |ceiling| {
            let mut plan = Plan::new(&sources, ceiling);
            std::iter::from_fn(|| plan.next(&case)).map(|(source, _)| source.activity()).collect::<Vec<_>>()
        };
        assert_eq!(order(Cost::Search(u32::MAX)), ["read", "check", "slow"]);
        assert_eq!(order(Cost::Check(u32::MAX)), ["read", "check"]);
    }
}
