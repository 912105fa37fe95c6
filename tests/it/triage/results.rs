//! Wrong output, and the experiments that need no suite.

use serde_json::json;

use super::{first_suspect, report, says, shell, verdict};
use crate::parts::require;
use crate::support::run::Sandbox;

pub fn totals() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.write("small", "a 1\nb 99\n");
    sandbox.write("large", "a 1\nb 150\nc 2\n");
    sandbox.write("right", "a 1\r\nb 151\r\nc 153");
    let program = sandbox.compile("suites/totals.c", &[]);
    (sandbox, program)
}

#[test]
fn wrong_output_is_laid_at_its_print_and_its_cause_is_proven() {
    require!("gdb", "gcc");
    let (sandbox, program) = totals();
    let found = report(&sandbox, &["--expect", "right", "--passing", "small", "--", &program, "large"]);
    assert_eq!(
        (verdict(&found), &found["location"]["line"]),
        (("wrong-output", "main"), &json!(21)),
        "{found}"
    );
    assert_eq!(found["difference"], json!({"line": 2, "actual": "b -149", "expected": "b 151"}));
    assert_eq!(first_suspect(&found), ("add", 7, "proven"), "{found}");
    assert!(says(&found, "cause", "plus and minus") && says(&found, "origin", "returned -149"), "{found}");

    let alone = report(&sandbox, &["--origin", "--expect", "right", "--", &program, "large"]);
    assert_eq!((first_suspect(&alone), &alone["cause"]), (("add", 7, "proven"), &json!(null)), "{alone}");
    assert!(says(&alone, "suspects", "of the 2 runs that pass"), "{alone}");

    sandbox.write("right", "a 1\nb 100\n");
    sandbox.run(&["triage", "--expect", "right", "--", &program, "small"]).expect(0);
    sandbox
        .run(&["triage", "--expect", "absent", "--", &program])
        .expect(2)
        .says(&["expected output", "absent"]);
}

#[test]
fn the_contrast_names_where_two_runs_part_with_the_values_of_each() {
    require!("gdb", "gcc");
    let (sandbox, program) = totals();
    let found = sandbox.tool(
        "runs_contrast",
        json!({"passing": ["small"]}),
        &["--expect", "right", "--", &program, "large"],
    );
    let found = found.expect(0).json();
    assert_eq!(
        (&found["lines"][0]["line"], &found["lines"][0]["score"]),
        (&json!(7), &json!(1.0)),
        "{found}"
    );
    assert!(says(&found, "suspects", "with amount = 150, while `small` passes with amount = 1"), "{found}");
}

#[test]
fn a_crashing_input_is_cut_down_and_the_users_file_stays() {
    require!("gdb", "gcc");
    let (sandbox, program) = totals();
    let lines = |range: std::ops::Range<u32>| range.map(|it| format!("item{it} {it}\n")).collect::<String>();
    let text = format!("{}void 5\n{}", lines(0..300), lines(300..400));
    let path = sandbox.write("many", &text);
    let found = sandbox.tool("input_shrink", json!({}), &["--", &program, "-v", "many"]).expect(0).json();
    let smaller = &found["smaller_input"];
    assert_eq!((&smaller["args"], &smaller["text"]), (&json!(["many"]), &json!("void 5")), "{found}");
    assert_eq!(std::fs::read_to_string(smaller["saved"].as_str().unwrap()).unwrap(), "void 5");
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}

#[test]
fn a_change_that_only_switches_the_check_off_is_no_cure() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("suites/stack_machine.c", &[]);
    let passing =
        ["1 2 '<' ?", "2 1 '<' ! ?", "1 1 + 3 '<' ?"].into_iter().flat_map(|words| ["--passing", words]);
    let found =
        report(&sandbox, &[Vec::from_iter(passing), vec!["--", &program, "2", "2", "<", "!", "?"]].concat());
    assert_eq!(first_suspect(&found), ("less", 6, "proven"), "{found}");
    let proven = found["suspects"].as_array().unwrap().iter().filter(|it| it["basis"] == "proven");
    assert!(proven.into_iter().all(|it| it["function"] != "require"), "{found}");
}

#[test]
fn a_flaky_crash_is_counted_and_proves_nothing() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let found = report(
        &sandbox,
        &["--origin", "--repeat", "200", "--passing", "x", "--", &sandbox.compile("suites/flaky.c", &[])],
    );
    let (failed, runs) =
        (found["frequency"]["failed"].as_u64().unwrap(), found["frequency"]["runs"].as_u64().unwrap());
    assert!(
        found["kind"] == "null-dereference" && runs >= 200 && (10..runs / 2).contains(&failed),
        "{found}"
    );
    assert!(
        found["cause"].is_null() && !says(&found, "suspects", "proven") && found["runs"]["real"] == 1,
        "{found}"
    );
}

#[test]
fn history_is_bisected_down_to_a_hunk_in_a_copy() {
    require!("gdb", "gcc", "git", "make");
    let (sandbox, _) = totals();
    shell(
        &sandbox,
        r#"commit() { git add totals.c Makefile; git -c user.name=a -c user.email=a@b commit -qm "$1"; }
git init -q; echo 'CFLAGS = -g' >Makefile; printf 'totals: totals.c\n' >>Makefile
sed 's/sum - amount/sum + amount/' $P/suites/totals.c >totals.c; commit Begin; git tag first
sed -i 's/name\[32\]/name[40]/' totals.c; commit Widen
echo broken >>totals.c; commit Break
sed -i -e '$d' -e '7s/+/-/' -e 's/name\[40\]/name[48]/' totals.c; commit 'Mend and spoil'
sed -i '1i // A line more.' totals.c; commit Comment
sed -i 's/name\[48\]/name[64]/' totals.c; rm totals; make
(git status --porcelain; git for-each-ref; cat totals.c; find .git -type f | sort) >.before"#,
    );
    let subject = ["--expect", "right", "--", "./totals", "large"];
    let bisect =
        |good: &str| sandbox.tool("history_bisect", json!({ "good": good }), &subject).expect(0).json();
    assert!(says(&bisect("nowhere"), "facts", "has no commit `nowhere`"));
    assert!(says(&bisect("HEAD"), "facts", "fails at `HEAD` too"));
    let found = bisect("first");
    assert_eq!(
        (&found["commit"]["subject"], first_suspect(&found)),
        (&json!("Mend and spoil"), ("add", 8, "proven")),
        "{found}"
    );
    shell(
        &sandbox,
        "(git status --porcelain; git for-each-ref; cat totals.c; find .git -type f | sort) | grep -v '^??' >.after; grep -v '^??' .before | cmp - .after",
    );

    shell(
        &sandbox,
        "git checkout -q first -- totals.c; git -c user.name=a -c user.email=a@b commit -qam Mend; sed -i '7s/+/-/' totals.c; make",
    );
    let found = bisect("HEAD");
    assert!(found["commit"]["id"].is_null() && says(&found, "cause", "not committed"), "{found}");
}
