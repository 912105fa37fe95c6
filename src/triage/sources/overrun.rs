//! The calls that fill an array of a smashed frame, going by the source.

use anyhow::Result;
use async_trait::async_trait;

use crate::program::libc::FILLERS;
use crate::protocol::triage::Site;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::failure::{Failure, Note};
use crate::triage::source::{Cost, Means, Source};

pub struct Overrun;

fn array(failure: &Failure) -> Option<&str> {
    failure
        .notes
        .iter()
        .find_map(|note| if let Note::Overrun(array, _) = note { Some(&*array.expr) } else { None })
}

#[async_trait]
impl Source for Overrun {
    fn activity(&self) -> &'static str {
        "Finding what fills the array"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        array(&case.failure).map(|_| Cost::Reading)
    }

    async fn gather(&self, case: &mut Case, _: &mut Means<'_>) -> Result<()> {
        case.evidence.extend(find(&case.failure).await?);
        Ok(())
    }
}

pub async fn find(failure: &Failure) -> Result<Vec<Evidence>> {
    let (Some(array), Some(scene), Some(place)) = (array(failure), &failure.scene, &failure.location) else {
        return Ok(Vec::new());
    };
    let Some((source, line)) = scene.source_of(place).await? else { return Ok(Vec::new()) };
    let calls = source
        .function_at(line)
        .map(|function| source.calls(*function.lines.start()..=line))
        .unwrap_or_default();
    let fillers = calls.into_iter().filter(|call| {
        FILLERS.contains(&&*call.name) && call.arguments.first().is_some_and(|it| it == array)
    });
    let at = |line| Site { line: Some(line), code: source.code(line), ..place.clone() };
    Ok(fillers.map(|call| Evidence::inferred(Claim::Fills { array: array.into() }, at(call.line))).collect())
}
