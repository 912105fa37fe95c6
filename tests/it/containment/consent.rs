//! A target that cannot contain a run.

use std::os::unix::fs::PermissionsExt;

use super::{Place, cause_in};
use crate::support::run::Ran;

/// Runs backtrail where `unshare` answers as it does under Docker's usual profile.
fn without_namespaces(place: &Place, words: &[&str], program: &[&str]) -> Ran {
    let refusal = "#!/bin/sh\necho 'unshare: unshare failed: Operation not permitted' >&2\nexit 1\n";
    let stand_in = place.home.write("bin/unshare", refusal);
    std::fs::set_permissions(stand_in, std::fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", place.home.path("bin"), std::env::var("PATH").unwrap());
    Ran::of(place.command(words, program).env("PATH", path))
}

#[test]
fn further_runs_of_a_program_that_changes_things_need_approval() {
    let Some(place) = Place::new(false, 0) else { return };
    let program = place.home.compile("harm/appends.c", &[]);
    for flags in [&[][..], &["--approve", "read-only"]] {
        place.home.write("ledger.txt", "");
        let ran = without_namespaces(&place, &[&["triage", "--origin"], flags].concat(), &[&program]);
        ran.expect(1).says(&[
            "null-dereference",
            "Operation not permitted",
            "Allow user namespaces",
            "ledger.txt",
        ]);
        assert_eq!(place.read("ledger.txt"), "charged 100\n");
        let [decision] = &place.events("tool.decided")[..] else { panic!("not one decision") };
        assert_eq!(decision["allowed"], false);
    }
    let ran = without_namespaces(&place, &["triage", "--origin", "--approve", "all"], &[&program]);
    ran.expect(1).says(&[&cause_in("appends.c")]);
    assert!(place.read("ledger.txt").lines().count() > 2);
}

#[test]
fn a_program_that_changed_nothing_is_run_again_unasked() {
    let Some(place) = Place::new(false, 0) else { return };
    let program = place.home.compile("faults/null_copied.c", &[]);
    let ran =
        without_namespaces(&place, &["triage", "--origin", "--json", "--approve", "read-only"], &[&program]);
    assert!(!ran.expect(1).stdout.contains("cannot contain"));
    assert!(place.events("gdb.opened").len() > 1 && place.events("tool.decided").is_empty());
}

#[test]
fn doctor_tells_which_case_a_target_is_in() {
    let Some(place) = Place::new(false, 0) else { return };
    place.run(&["doctor"], &[]).says(&["ok    reruns      contained"]);
    without_namespaces(&place, &["doctor"], &[])
        .says(&["warn  reruns      not contained", "Allow user namespaces"]);
}
