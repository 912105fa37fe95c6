use std::sync::Arc;

use super::*;
use crate::program::sanitizer;
use crate::protocol::triage::Basis;
use crate::triage::evidence::{Birth, Claim, Declaration, Evidence, Lock, Part, Reported, Thing};
use crate::triage::failure::{self, Busy, Failure, Holder, Note, Spin, Symptom, Wait, Waiter};
use crate::triage::probe::fake::{CODE, FILE, Fake, HEAP};
use crate::triage::probe::{Datum, Probe};
use crate::triage::scene::Scene;

async fn scene(fake: Fake) -> Scene {
    Scene::take(&(Arc::new(fake) as Arc<dyn Probe>), 1).await.unwrap()
}

fn claims(evidence: Vec<Evidence>) -> Vec<(u32, Claim)> {
    evidence.into_iter().map(|it| (it.site.line.unwrap(), it.claim)).collect()
}

#[tokio::test]
async fn the_stack_gives_the_failure_and_each_caller_once() {
    let fake = Fake::default()
        .frame("leaf", 2, CODE)
        .frame("walk", 5, CODE + 1)
        .frame("walk", 5, CODE + 1)
        .frame("main", 9, CODE + 2);
    let failure = Failure::at(&scene(fake).await, Symptom::Panic(None), None).await.unwrap();
    assert_eq!(
        claims(stack::find(&failure)),
        [(2, Claim::Failed), (5, Claim::Called { depth: 1 }), (9, Claim::Called { depth: 2 })]
    );
}

#[tokio::test]
async fn a_report_gives_the_users_frames_of_its_other_stacks() {
    let report = format!(
        "==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x1\n #0 0x1 in use {FILE}:3\n\nfreed by thread T0 here:\n \
         #0 0x1 in __interceptor_free ../libsanitizer/asan.cpp:52\n #1 0x1 in drop {FILE}:5\n #2 0x1 in main {FILE}:8"
    );
    let failure =
        failure::sanitizer::of_findings(&Fake::default(), sanitizer::parse(&report)).await.unwrap().unwrap();
    let freed = Claim::Reported { role: Reported::Freed, title: "freed by thread T0".into() };
    assert_eq!(claims(checker::find(&failure)), [(5, freed), (8, Claim::Wraps { is_release: true })]);
}

#[tokio::test]
async fn a_loop_gives_its_condition_and_the_line_that_should_change_it() {
    let source = "void f() {\n while (at < end) {\n  sum++;\n  if (ok)\n   at += step;\n }\n}";
    let spin = Spin { lines: 2..=6, exits: vec![(2, Vec::new())], is_stuck: true };
    let symptom = Symptom::Busy(Busy { spin: Some(spin), ..Busy::default() });
    let failure = Failure::at(&scene(Fake::with_source(source).frame("f", 3, CODE)).await, symptom, None)
        .await
        .unwrap();
    let expected =
        [(2, Claim::Loops { unchanged: Vec::new() }), (5, Claim::ShouldChange { name: "at".into() })];
    assert_eq!(claims(loops::find(&failure).await.unwrap()), expected);
}

#[tokio::test]
async fn a_recursion_gives_its_base_case() {
    let scene = scene(
        Fake::with_source("int f(int n) {\n if (n == 0) return 1;\n return f(n - 2);\n}").frame("f", 3, CODE),
    )
    .await;
    let symptom = Symptom::Recursion {
        function: "f".into(),
        times: 9,
        is_estimate: false,
        calls: vec![scene.place(0)],
    };
    let found = loops::find(&Failure::at(&scene, symptom, None).await.unwrap()).await.unwrap();
    assert_eq!(claims(found), [(3, Claim::Recurses), (2, Claim::BaseCase)]);
}

#[tokio::test]
async fn a_lock_is_laid_at_the_line_that_took_that_very_lock() {
    let source = "void f() {\n lock(mine);\n lock(other);\n lock(mine);\n}";
    let fake = Fake::with_source(source).frame("f", 4, CODE).variable("mine", "m *", 8, HEAP).variable(
        "other",
        "m *",
        16,
        HEAP + 64,
    );
    let lock = Lock { address: HEAP, name: None };
    let waiter = Waiter {
        scene: scene(fake).await,
        site: None,
        wait: Wait::Lock { lock: lock.clone(), holder: Holder::Thread(1) },
    };
    assert_eq!(claims(locks::find(&[waiter]).await.unwrap()), [(2, Claim::HoldsLock { thread: 1, lock })]);
}

#[tokio::test]
async fn only_the_calls_that_fill_the_overrun_array_are_named_and_as_inferred() {
    let scene = scene(
        Fake::with_source("void f() {\n strcpy(other, s);\n strcpy(name, s);\n puts(name);\n}")
            .frame("f", 5, CODE),
    )
    .await;
    let mut failure = Failure::at(&scene, Symptom::Panic(None), None).await.unwrap();
    failure.notes.push(Note::Overrun(Datum { expr: "name".into(), ..Datum::default() }, 99));
    let found = overrun::find(&failure).await.unwrap();
    assert_eq!(found[0].basis, Basis::Inferred);
    assert_eq!(claims(found), [(3, Claim::Fills { array: "name".into() })]);
}

#[tokio::test]
async fn a_variable_that_was_never_set_gives_the_branch_around_its_assignment() {
    let source =
        "void g() { speed = 1; }\nint f() {\n int *speed;\n if (fast)\n  speed = &top;\n return *speed;\n}";
    let scene = scene(Fake::with_source(source).frame("f", 3, CODE)).await;
    let declared = Claim::Declared(Declaration::Uninitialised(Thing::Expression("speed".into())));
    let origin = Evidence::observed(declared, scene.place(0)).with_part(Part::Origin(Birth::Unset));
    let found = missing_write::candidates(&scene, &origin, Vec::new()).await.unwrap();
    assert_eq!(claims(found), [(4, Claim::Skipped { name: "speed".into(), assignment: 5, is_branch: true })]);
}

#[tokio::test]
async fn a_line_of_output_is_laid_at_the_format_that_explains_most_of_it() {
    let fake = Fake::with_source("void f() {\n puts(\"total\");\n printf(\"total: %d kg\\n\", sum);\n}");
    let (site, format) = output::printer_of(&fake, "total: 12 kg", &[FILE.into()]).await.unwrap().unwrap();
    assert_eq!((site.line, format.value.as_deref()), (Some(3), Some("sum")));
}
