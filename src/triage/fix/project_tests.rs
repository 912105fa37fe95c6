//! The project's own tests, for a patch of a failure that none of them has shown.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::checks::{Others, SUITE_LIMIT, limit_with_patch};
use super::outcome::Bench;
use super::verdict::Verdict;
use crate::protocol::invocation::Invocation;
use crate::protocol::wire::Status;
use crate::run::Sandbox;
use crate::run::build::{TestRun, Workspace};
use crate::run::suite::{self, Ran};

/// Runs `tests` without the patch, on the files that `failing` found, and then in the bench's workspace, which has it.
pub(super) async fn compare(tests: &TestRun, failing: &Invocation, bench: &Bench<'_>) -> Result<Others> {
    let Workspace::Contained(patched) = bench.workspace else { return Ok(Others::Pass(0)) };
    let _progress = bench.scope.progress("Running the project's tests without the patch and with it");
    let began = Instant::now();
    let unpatched = bench.runner.sandbox(failing, bench.scope).await?;
    let before = passed(tests, &unpatched, SUITE_LIMIT, bench).await?.unwrap_or_default();
    drop(unpatched);
    if before.is_empty() {
        return Ok(Others::Pass(0));
    }
    patched.reset(bench.scope).await?;
    // A name comes from the run without the patch, so the patch cannot tell the model anything through it.
    Ok(match passed(tests, patched, limit_with_patch(began.elapsed()), bench).await? {
        None => Others::Fail(Verdict::BrokeTests, "The project's tests ended before, and now do not.".into()),
        Some(after) => {
            before.difference(&after).next().map_or(Others::Pass(before.len()), |it| Others::broken(it))
        }
    })
}

/// `None` if the tests do not end within `limit`.
async fn passed(
    tests: &TestRun,
    sandbox: &Sandbox,
    limit: Duration,
    bench: &Bench<'_>,
) -> Result<Option<BTreeSet<String>>> {
    let command = Ran::script(tests.script(), &tests.command, limit).hide_output();
    let output = bench.runner.run_in(sandbox, command, bench.scope).await?.output;
    let mut names = BTreeSet::from_iter(suite::passed_in(&Ran::text(&output)).map(String::from));
    names.extend(tests.name_of_whole.filter(|_| output.success()).map(String::from));
    Ok((output.status != Status::TimedOut).then_some(names))
}
