use std::sync::Arc;

use super::locks::{Edge, Graph};
use super::spin::{self, Look};
use super::*;
use crate::program::syntax::Syntax;
use crate::protocol::triage::Kind;
use crate::triage::probe::fake::{CODE, Fake, HEAP, STACK};
use crate::triage::probe::{Datum, Probe};
use crate::triage::scene::Scene;

async fn segfault(fake: Fake, address: u64) -> Failure {
    let fake = fake.number("$_siginfo.si_code", 1).number("$_siginfo._sifields._sigfault.si_addr", address);
    let scene = Scene::take(&(Arc::new(fake) as Arc<dyn Probe>), 1).await.unwrap();
    read_signal(&scene, "SIGSEGV", Some(7), "").await.unwrap()
}

/// mov rax, [rsp + 16]; mov eax, [rax + 4]
fn reading_through_second() -> Fake {
    let fake =
        Fake::with_source("int f() {\n return a->x + b->y;\n}").code(b"\x48\x8b\x44\x24\x10\x8b\x40\x04");
    fake.frame("f", 2, CODE + 5).number("rax", 0).variable("a", "s *", STACK + 8, 0).variable(
        "b",
        "s *",
        STACK + 16,
        0,
    )
}

#[tokio::test]
async fn of_two_null_pointers_the_one_that_the_instruction_used_is_named() {
    let failure = segfault(reading_through_second(), 4).await;
    assert_eq!((failure.kind(), &*failure.symptom.culprit().unwrap().expr), (Kind::NullDereference, "b"));
    assert!(matches!(failure.lead, Some(Lead::Address(_))));
}

#[tokio::test]
async fn an_index_is_blamed_when_its_array_is_valid() {
    // mov eax, [rdi + rsi * 4]
    let fake =
        Fake::with_source("int f() {\n return table[slot];\n}").code(b"\x8b\x04\xb7").frame("f", 2, CODE);
    let fake = fake
        .number("rdi", HEAP)
        .number("rsi", 900_000)
        .variable("table", "int *", STACK, HEAP)
        .variable("slot", "long", STACK + 8, 900_000);
    let failure = segfault(fake, HEAP + 3_600_000).await;
    assert_eq!((failure.kind(), &*failure.symptom.culprit().unwrap().expr), (Kind::BadAccess, "slot"));
}

#[tokio::test]
async fn a_stack_is_smashed_only_when_the_bad_return_address_is_in_its_slot() {
    const TEXT: u64 = 0x4141_4141_4141_4141;
    let lost = || reading_through_second().frame("??", 0, TEXT);
    assert_eq!(segfault(lost(), 4).await.kind(), Kind::NullDereference);
    let smashed = segfault(lost().bytes(STACK + 56, &TEXT.to_le_bytes()), 4).await;
    assert!(matches!(smashed.lead, Some(Lead::Overwritten { address, .. }) if address == STACK + 56));
    assert_eq!(smashed.kind(), Kind::BufferOverflow);
}

#[test]
fn a_cycle_is_found_behind_any_number_of_idle_threads() {
    let waits_for = |holder| Some(Edge::Lock { address: 8, holder: Some(holder) });
    let idle = (10..5000).map(|tid| (tid, None));
    let graph =
        Graph::new(idle.chain([(1, Some(Edge::Join(2))), (2, waits_for(3)), (3, waits_for(2))]), false);
    assert_eq!(graph.stuck(), Some(vec![4991, 4992]));
    assert_eq!(Graph::new([(1, waits_for(2)), (2, None)], false).stuck(), None);
    assert_eq!(Graph::new([(1, waits_for(9)), (2, None)], false).stuck(), Some(vec![0]));
}

#[test]
fn a_loop_is_stuck_only_if_it_comes_no_nearer_to_its_end() {
    let is_stuck = |body: &str, value: fn(u64) -> u64| {
        let look = |turn| {
            let at = Datum { expr: "at".into(), bits: Some(value(turn)), ..Datum::default() };
            Look { line: 2, tested: vec![at], variables: vec![Some(value(turn).to_string())] }
        };
        let source = Syntax::new("a.c", format!("void f() {{\n {body}\n}}"));
        spin::find(&source, &Vec::from_iter((0..8).map(look))).unwrap().is_stuck
    };
    assert!(
        is_stuck("while (at < 9) at += step;", |_| 3)
            && is_stuck("while (at) at = at->next;", |turn| turn % 3)
    );
    assert!(!is_stuck("while (at < 9) at += step;", |turn| turn));
    assert!(!is_stuck("while (time(0) < at) {}", |_| 3) && !is_stuck("while (at) work();", |_| 3));
}
