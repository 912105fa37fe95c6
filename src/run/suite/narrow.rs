//! Goes from a suite to one failing test, through as many runners as lie between.

use anyhow::Result;

use super::harness::{Harness, Ran, Test};
use crate::program::own::is_installed;
use crate::protocol::invocation::Invocation;

/// Such as make, a script, CTest, a wrapper and GoogleTest.
const MAX_LEVELS: usize = 5;

#[derive(Clone)]
pub struct Suite {
    /// The failing one that is to be explained. Its run is resolved.
    pub chosen: Test,
    /// Those of the same program come first.
    pub others: Vec<Test>,
    /// The nearest script around it, whose verdict is the last word: a script may expect a program to fail.
    pub script: Option<Invocation>,
}

/// The longest name that stands in `wish`, or else one that `wish` is part of, or else the first.
fn choose(tests: &[Test], wish: &str) -> Option<usize> {
    let failing = || (0..tests.len()).filter(|&it| !tests[it].has_passed);
    let is_part = |&it: &usize| {
        let words = wish.split(|c: char| c.is_whitespace() || "?`\"',".contains(c));
        words
            .filter(|word| *word == wish || word.contains([':', '.', '_']))
            .any(|word| word.len() > 2 && tests[it].name.contains(word))
    };
    let named = failing().filter(|&it| wish.contains(&tests[it].name)).max_by_key(|&it| tests[it].name.len());
    named.or_else(|| failing().find(is_part)).or_else(|| failing().next())
}

pub async fn narrow(
    mut ran: Ran<'_>,
    wish: &str,
    harness_of: fn(&Ran) -> Option<&'static dyn Harness>,
) -> Result<Option<Suite>> {
    let mut suite = None::<Suite>;
    for _ in 0..MAX_LEVELS {
        let Some(harness) = harness_of(&ran) else { break };
        let mut tests = harness.tests(&ran).await?;
        let Some(mut chosen) = choose(&tests, wish).map(|index| tests.remove(index)) else { break };
        chosen.run = ran.runner.as_part_of(&chosen.run, &ran.run, ran.scope).await?;
        let script = ran.is_script.then(|| ran.run.clone());
        let Suite { chosen, .. } = suite.insert(match suite.clone() {
            // What only wraps one program adds nothing to the test's name.
            Some(outer) => Suite {
                chosen: Test {
                    name: if tests.is_empty() && ran.is_script {
                        outer.chosen.name
                    } else {
                        chosen.name.clone()
                    },
                    ..chosen
                },
                others: [tests, outer.others].concat(),
                script: script.or(outer.script),
            },
            None => Suite { chosen, others: tests, script },
        });
        if chosen.stopping.is_some() {
            break;
        }
        let alone = ran.contained(&chosen.run).await?;
        if alone.success() {
            break;
        }
        chosen.output = Ran::text(&alone);
        let head = ran.runner.targets.current().read_file(&chosen.run.program, 2, ran.scope).await?;
        let is_script = head == b"#!" || is_installed(&chosen.run.program);
        ran = Ran { run: chosen.run.clone(), output: chosen.output.clone(), is_script, ..ran };
    }
    Ok(suite)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_picks_the_failing_test_that_it_names() {
        let test = |name: &str, has_passed| Test { name: name.into(), has_passed, ..Test::default() };
        let tests = [
            test("ok", true),
            test("lex", false),
            test("parser::tests::empty", false),
            test("lex_long", false),
        ];
        let choices = ["why does it fail?", "why does tests::empty fail?", "is lex_long ok?", "empty"]
            .map(|it| choose(&tests, it));
        assert_eq!(choices, [1, 2, 3, 2].map(Some));
    }
}
