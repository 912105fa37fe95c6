//! `make check`, scripts and wrappers. Nothing lists their tests, so a contained run shows which programs they start.

use anyhow::Result;
use async_trait::async_trait;

use super::harness::{Harness, Ran, Test, TestRunner, is_command};
use crate::protocol::invocation::Invocation;
use crate::run::rig::{Attempt, Program, Record, Rig};
use crate::text::file_name;

pub struct Make;
pub struct Script;

impl TestRunner for Make {
    fn is_started_by(&self, run: &Invocation) -> bool {
        ["make", "gmake", "ninja"].iter().any(|program| is_command(run, program, &["check", "test", "tests"]))
    }
}

#[async_trait]
impl Harness for Make {
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>> {
        Script.tests(ran).await
    }
}

#[async_trait]
impl Harness for Script {
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>> {
        let mut rig = Rig::open(ran.runner, &ran.run, ran.scope).await?;
        let outcome = rig.run_one(Attempt::new(&ran.run, ran.limit).recording(Record::Programs)).await;
        rig.close().await;
        let outcome = outcome?;
        Ok(tests(&outcome.programs, &outcome.output, &ran.run))
    }
}

/// The name that automake's driver was given.
fn driven_name(program: &Program) -> Option<&str> {
    program.words.iter().skip_while(|word| *word != "--test-name").nth(1).map(|name| &**name)
}

/// Under automake a test is what its driver starts. Elsewhere it is one of the user's programs that no other of them
/// has started. One that exits with 0 may still have been found wrong by the script, which then stays the test.
fn tests(programs: &[Program], output: &str, whole: &Invocation) -> Vec<Test> {
    let ancestors =
        |it: &Program| std::iter::successors(it.parent, |&it| programs[it].parent).map(|it| &programs[it]);
    let holds_own = |number: usize| {
        let is_below =
            |it: &Program| std::iter::successors(it.parent, |&it| programs[it].parent).any(|it| it == number);
        programs[number].is_own() || programs[number..].iter().any(|it| it.is_own() && is_below(it))
    };
    let is_driven = programs.iter().skip(1).any(|it| driven_name(it).is_some());
    let test = |(number, it): (usize, &Program)| {
        let mut run = it.alone(&programs[0])?;
        run.env.extend(
            whole
                .env
                .iter()
                .filter(|(name, _)| !run.env.contains_key(*name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect::<Vec<_>>(),
        );
        let name = match is_driven {
            true => {
                let name = driven_name(ancestors(it).next()?)
                    .filter(|_| driven_name(it).is_none() && holds_own(number))?;
                // It knows which tests are expected to fail, and which were skipped.
                let has_verdict =
                    |verdict: &&str| output.lines().any(|line| line == format!("{verdict}: {name}"));
                ["PASS", "FAIL", "ERROR"].into_iter().find(has_verdict).map(|_| name.to_owned())?
            }
            false if it.is_own() && !ancestors(it).any(Program::is_own) => {
                shell_words::join([file_name(&it.exe)].into_iter().chain(run.args.iter().map(|arg| &**arg)))
            }
            false => return None,
        };
        Some(Test { name, run, has_passed: it.status == Some(0), ..Test::default() })
    };
    let mut tests: Vec<_> = programs.iter().enumerate().skip(1).filter_map(test).collect();
    if !is_driven {
        drop_expected_failures(&mut tests, output);
    }
    tests
}

/// A script may expect a program to fail. Those that it complains of are kept, or else the last program that it ran.
fn drop_expected_failures(tests: &mut Vec<Test>, output: &str) {
    let is_complaint = |line: &&str| ["fail", "not ok"].iter().any(|word| line.to_lowercase().contains(word));
    let complaints: Vec<_> = output.lines().filter(is_complaint).collect();
    let is_named = |test: &Test| {
        let last = test.run.args.last().or(test.run.stdin.as_ref()).unwrap_or(&test.run.program);
        let stem = file_name(last).split('.').next().filter(|stem| !stem.is_empty());
        let names = |line: &&str| {
            line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).any(|word| Some(word) == stem)
        };
        !test.has_passed && complaints.iter().any(names)
    };
    let (has_named, mut left) = (tests.iter().any(is_named), tests.len());
    let only_failure = tests.iter().filter(|it| !it.has_passed).count() == 1 && !complaints.is_empty();
    tests.retain(|test| {
        left -= 1;
        test.has_passed || if has_named { is_named(test) } else { left == 0 || only_failure }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(statuses: &[(&str, i32)], output: &str) -> Vec<String> {
        let shell = Program { exe: "/usr/bin/dash".into(), ..Program::default() };
        let program = |&(arg, status): &(&str, i32)| Program {
            parent: Some(0),
            exe: "/home/me/calc".into(),
            words: vec!["./calc".into(), arg.into()],
            stdin: "/dev/null".into(),
            status: Some(status),
            ..Program::default()
        };
        let programs: Vec<_> = [shell].into_iter().chain(statuses.iter().map(program)).collect();
        let found = tests(&programs, output, &Invocation::default());
        found.iter().map(|it| format!("{} {}", it.name, it.has_passed)).collect()
    }

    #[test]
    fn a_program_that_the_script_expects_to_fail_is_no_failing_test() {
        let statuses = [("bad.txt", 1), ("sum.txt", 1), ("one.txt", 0)];
        assert_eq!(
            verdicts(&statuses, "ok bad\nFAIL sum\nok one"),
            ["calc sum.txt false", "calc one.txt true"]
        );
        assert_eq!(verdicts(&statuses[..2], ""), ["calc sum.txt false"]);
        assert_eq!(verdicts(&statuses, ""), ["calc one.txt true"]);
    }
}
