//! Cuts the arguments and the input down while the failure stays the same. The cuts that end it give runs that pass.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

use crate::bus::Cancelled;
use crate::exec::Command;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::SmallerInput;
use crate::run::Scratch;
use crate::run::rig::{Attempt, Ending, Excerpt};
use crate::triage::case::Case;
use crate::triage::experiments::Experiments;
use crate::triage::failure::Symptom;
use crate::triage::hints::Method;
use crate::triage::reduction::Reduction;
use crate::triage::source::{Cost, Means, Source};

pub(super) const MAX_BYTES: usize = 16 << 20;
/// What is left after the lines is cut into words only if it is no longer than this.
const MAX_BYTES_IN_WORDS: usize = 64 << 10;
const MAX_SHOWN_BYTES: usize = 400;
const MAX_STRETCHES: usize = 2000;
const MAX_NEAR: usize = 24;
const BATCH: usize = 8;
const SHARE_OF_TIME: f32 = 0.05;
/// Prints the largest of its arguments that is a file with data, and no program.
const LARGEST: &str = r#"most=1 found=
for file; do
    [ -f "$file" ] && [ -w "$file" ] && [ ! -x "$file" ] || continue
    size=$(wc -c <"$file")
    if [ "$size" -gt "$most" ]; then most=$size found=$file; fi
done
[ -z "$found" ] || readlink -f -- "$found""#;

pub struct Shrinking;

#[async_trait]
impl Source for Shrinking {
    fn activity(&self) -> &'static str {
        "Making the input smaller"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        // Nothing tells whether the result for another input is wrong.
        let is_told =
            case.check.is_none() && !matches!(case.failure.symptom, Symptom::WrongOutput { status: 0, .. });
        let has_input = case
            .run
            .as_ref()
            .is_some_and(|run| !run.args.is_empty() || run.stdin.as_deref() != Some("/dev/null"));
        let is_one_test = case.suite.as_ref().is_some_and(|suite| suite.chosen.stopping.is_some());
        (case.allows_experiments() && is_told && has_input && !is_one_test).then_some(Cost::Search(8))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        match Box::pin(shrink(case, means)).await {
            // Unless it was asked for, a target without the rig is no loss.
            Err(error)
                if !error.is::<Cancelled>()
                    && case.hints.method.is_none()
                    && !super::contrast::has_oracle(case) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }
}

pub(super) async fn largest_input(run: &Invocation, means: &Means<'_>) -> Result<Option<String>> {
    let (target, folder) = (means.debuggee.gdb.target().outside(), run.cwd.as_deref().unwrap_or("."));
    let names: Vec<_> =
        run.args.iter().chain(&run.stdin).map(|it| it.rsplit('=').next().unwrap_or(it)).collect();
    let path =
        target.run(Command::script(LARGEST, &names).cwd(folder).quiet(), &means.debuggee.scope).await?;
    Ok(Some(path.stdout_text().trim_end().to_owned()).filter(|path| !path.is_empty()))
}

async fn shrink(case: &mut Case, means: &mut Means<'_>) -> Result<()> {
    let (Some(run), scope) = (case.run.clone(), &means.debuggee.scope) else { return Ok(()) };
    let path = largest_input(&run, means).await?;
    if path.is_none() && run.args.len() < 2 {
        return Ok(());
    }
    let share = if case.hints.method == Some(Method::Shrink) { 0.5 } else { SHARE_OF_TIME };
    let time = means.after_share(share).saturating_duration_since(Instant::now());
    let Some(lab) = means.bench.steady(case, means.deadline).await? else { return Ok(()) };
    // Without a signal or a message, any other error would look the same.
    if matches!(lab.baseline.ending, Ending::Exited(_)) && lab.baseline.last_words.is_empty() {
        return Ok(());
    }
    let (limit, until) =
        (Duration::from_secs_f32(3.0 * lab.baseline.seconds) + super::contrast::SLACK, Instant::now() + time);
    let with_args =
        |args: &[String]| Some(Attempt::new(&Invocation { args: args.into(), ..run.clone() }, limit));
    let args = reduce(lab, run.args.clone(), &with_args, until).await?;
    let mut smaller =
        SmallerInput { args: (args != run.args).then(|| args.clone()), ..SmallerInput::default() };
    if let (Some(path), Some(whole)) = (path, with_args(&args)) {
        let bytes = lab.rig.read_file(&path, MAX_BYTES).await?;
        let with_parts = |parts: &[Range<usize>]| {
            let kept =
                Some(joined(parts)).filter(|it| it.len() <= MAX_STRETCHES && bytes.len() < MAX_BYTES)?;
            Some(whole.reading(Excerpt { path: path.clone(), kept }))
        };
        let mut parts =
            reduce(lab, pieces(&bytes, 0..bytes.len(), |last, _| last == b'\n'), &with_parts, until).await?;
        if parts.iter().map(Range::len).sum::<usize>() <= MAX_BYTES_IN_WORDS {
            let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
            let words = parts
                .iter()
                .flat_map(|it| pieces(&bytes, it.clone(), |last, next| !is_word(last) || !is_word(next)));
            parts = reduce(lab, words.collect(), &with_parts, until).await?;
        }
        let left: Vec<u8> = parts.iter().flat_map(|it| &bytes[it.clone()]).copied().collect();
        if left.len() < bytes.len() {
            let blobs = scope.bus.blobs();
            smaller.saved = Some(blobs.path(&blobs.store(&left)?).display().to_string());
            smaller.file = Some(if Scratch::holds(&path) { "-".into() } else { path });
            (smaller.bytes_before, smaller.bytes) = (bytes.len(), left.len());
            smaller.text = String::from_utf8(left).ok().filter(|text| text.len() <= MAX_SHOWN_BYTES);
        }
    }
    lab.near.drain(..lab.near.len().saturating_sub(MAX_NEAR));
    case.results.has_near_inputs = !lab.near.is_empty();
    case.results.smaller_input = Some(smaller).filter(|it| *it != SmallerInput::default());
    Ok(())
}

/// The fewest of `parts` that were found to fail alike.
async fn reduce<T: Clone>(
    lab: &mut Experiments<'_>,
    parts: Vec<T>,
    attempt_with: &(dyn Fn(&[T]) -> Option<Attempt> + Sync),
    until: Instant,
) -> Result<Vec<T>> {
    let mut reduction = Reduction::new(parts);
    loop {
        let attempts: Vec<_> = reduction.candidates(BATCH).iter().map_while(|it| attempt_with(it)).collect();
        let outcomes = lab.rig.run(&attempts, until).await?;
        if outcomes.is_empty() {
            return Ok(reduction.kept);
        }
        reduction.judge(outcomes.len(), outcomes.iter().position(|it| it.ends_like(&lab.baseline)));
        let passing = attempts.into_iter().zip(outcomes).filter(|(_, it)| it.ending == Ending::Exited(0));
        lab.near.extend(passing.map(|(attempt, _)| attempt));
    }
}

/// `span`, cut between each two bytes for which `is_boundary`.
pub(super) fn pieces(
    bytes: &[u8],
    span: Range<usize>,
    is_boundary: impl Fn(u8, u8) -> bool,
) -> Vec<Range<usize>> {
    let mut start = span.start;
    let chunks = bytes[span].chunk_by(|&last, &next| !is_boundary(last, next));
    chunks.map(|chunk| (start..start + chunk.len(), start += chunk.len()).0).collect()
}

fn joined(parts: &[Range<usize>]) -> Vec<Range<usize>> {
    parts
        .chunk_by(|last, next| last.end == next.start)
        .map(|run| run[0].start..run[run.len() - 1].end)
        .collect()
}
