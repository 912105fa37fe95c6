//! Test runners and test frameworks: which tests a run held, which of them failed, and how to run one alone.
//! A new one is a file here, and a line in `RUNNERS` or `FRAMEWORKS`.

mod cargo;
mod catch2;
mod ctest;
mod googletest;
mod harness;
mod libtest;
mod meson;
mod narrow;
mod script;

pub use harness::{Ran, Test};
pub use narrow::Suite;

use anyhow::Result;

use crate::protocol::invocation::Invocation;
use harness::{Framework, Harness, TestRunner};

/// They start other programs, and are known by their command.
const RUNNERS: &[&dyn TestRunner] = &[&ctest::CTest, &meson::Meson, &cargo::Cargo, &script::Make];
/// They are part of the program, and are known by what it prints.
const FRAMEWORKS: &[&dyn Framework] = &[&googletest::GoogleTest, &catch2::Catch2, &libtest::LibTest];

/// Whether the command runs tests. It is no program of the user's, and so is not started under gdb.
pub fn is_runner(run: &Invocation) -> bool {
    RUNNERS.iter().any(|runner| runner.is_started_by(run))
}

/// The tests that the output of `cargo test`, CTest or `meson test` names as passed.
pub fn passed_in(output: &str) -> impl Iterator<Item = &str> {
    let of_ctest = |line| ctest::verdict(line).filter(|(_, has_passed)| *has_passed).map(|(name, _)| name);
    output.lines().filter_map(move |line| libtest::passed(line).or(of_ctest(line)).or(meson::passed(line)))
}

impl Suite {
    /// `None` unless `ran` held a test that failed. Of several, it takes the one that `wish` names, or else the first.
    pub async fn of(ran: Ran<'_>, wish: &str) -> Result<Option<Self>> {
        Box::pin(narrow::narrow(ran, wish, harness_of)).await
    }
}

fn harness_of(ran: &Ran) -> Option<&'static dyn Harness> {
    let runner = RUNNERS.iter().find(|runner| runner.is_started_by(&ran.run)).map(|it| *it as &dyn Harness);
    let framework = || FRAMEWORKS.iter().find(|it| it.has_printed(&ran.output)).map(|it| *it as &dyn Harness);
    runner.or(ran.is_script.then_some(&script::Script)).or_else(framework)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_tests_that_passed_are_named_and_never_by_their_line() {
        let output = "test a::b ... ok\ntest c ... FAILED\ntest src/lib.rs - d (line 7) ... ok\n\
                      1/2 Test #1: e ......   Passed    0.01 sec\n2/2 Test #2: f ......***Failed  0.01 sec\n \
                      1/12 app:unit / g h    OK     0.02s\n 2/12 i OK FAIL   0.02s   exit status 1\nOk: 1\n";
        assert_eq!(
            Vec::from_iter(super::passed_in(output)),
            ["a::b", "src/lib.rs - d", "e", "app:unit / g h"]
        );
    }
}
