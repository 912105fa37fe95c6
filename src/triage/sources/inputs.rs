//! Follows what the trail passed by: the other operands, the conditions that let its lines run, and a stale pointer.

use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

use super::trail::{self, Tracer};
use crate::triage::case::{About, Case, End, Question};
use crate::triage::evidence::{Claim, Part};
use crate::triage::past::Past;
use crate::triage::rank::has_cause;
use crate::triage::source::{Cost, Means, Source};

const MAX_STEPS: usize = 3;
const MAX_DEPTH: u32 = 2;
const MAX_QUESTIONS: usize = 8;
/// The later questions seldom change the first suspects, so none is begun after this.
const MAX_TIME: Duration = Duration::from_secs(6);

pub struct Inputs;
pub struct Keeper;

fn is_about_keeper(question: &Question) -> bool {
    matches!(question.about, About::Keeper(_))
}

async fn answer(past: &mut Past, question: Question) -> Result<Tracer<'_>> {
    let mut tracer = Tracer::new(past, question.depth);
    let end = async {
        tracer.past.go_to(&question.mark).await?;
        let sought = match question.about {
            About::Value(sought) | About::Keeper(sought) => sought,
            About::Guard(spot) => {
                let Some((decided, sought)) = trail::guard(&mut tracer, &spot).await? else {
                    return Ok(End::Lost);
                };
                tracer.context.extend(decided);
                sought
            }
        };
        trail::follow(&mut tracer, sought, MAX_STEPS).await
    };
    let end = Box::pin(end).await;
    tracer.end_with(end).map(|()| tracer)
}

#[async_trait]
impl Source for Inputs {
    fn activity(&self) -> &'static str {
        "Following the conditions and the other operands"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        (!case.open.is_empty() && !has_cause(case) && case.results.proof.is_none())
            .then_some(Cost::Search(30))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (Some(past), deadline) = (&mut means.past, means.deadline.min(Instant::now() + MAX_TIME)) else {
            return Ok(());
        };
        // What lies nearest to the origin was asked last.
        let mut open: std::collections::VecDeque<_> = case.open.drain(..).rev().collect();
        for _ in 0..MAX_QUESTIONS {
            let Some(question) = open.pop_front().filter(|_| Instant::now() < deadline) else { break };
            let depth = question.depth;
            let Tracer { trail, context, open: further, .. } = answer(past, question).await?;
            for step in trail.steps {
                let is_origin = matches!(step.part, Part::Origin(_));
                case.evidence.push(step.with_part(Part::Input { depth, is_origin }));
            }
            case.evidence.extend(context);
            open.extend(further.into_iter().filter(|question| question.depth <= MAX_DEPTH));
        }
        Ok(())
    }
}

#[async_trait]
impl Source for Keeper {
    fn activity(&self) -> &'static str {
        "Finding who kept the stale pointer"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        case.open.iter().any(is_about_keeper).then_some(Cost::Search(6))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let question = case.open.extract_if(.., |question| is_about_keeper(question)).next();
        let (Some(past), Some(question)) = (&mut means.past, question) else { return Ok(()) };
        let mut steps = answer(past, question).await?.trail.steps;
        steps.retain(|step| matches!(step.claim, Claim::Wrote { .. } | Claim::Took { .. }));
        // A local variable mostly has it from a longer-lived one.
        let lasting =
            steps.iter().position(|step| matches!(step.claim, Claim::Wrote { is_local: false, .. }));
        case.evidence
            .extend(steps.into_iter().nth(lasting.unwrap_or(0)).map(|step| step.with_part(Part::Keeper)));
        Ok(())
    }
}
