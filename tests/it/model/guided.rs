//! A small model, led step by step, and the tests that a fix has to pass before it is offered.

use std::process::Command;

use serde_json::{Value, json};

use super::harness::{CRASH, build};
use crate::parts::require;
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Ran, Sandbox};

fn small(steps: Vec<Step>) -> ScriptedModel {
    let model = ScriptedModel::start(steps);
    model.page("/v1/models", json!({"data": [{"id": "scripted", "meta": {"n_params": 3_000_000_000_u64}}]}));
    model
}

fn writes(old: &str, new: &str) -> Step {
    Step::say(&json!({"how_to_fix": "An idea.", "wrong_code": old, "corrected_code": new}).to_string())
}

fn chooses(next: &str) -> Step {
    Step::say(&json!({"why": "A hunch.", "next": next}).to_string())
}

#[test]
fn the_demo_ends_with_the_one_fix_that_passed_and_the_facts_are_on_stdout() {
    require!("gcc", "gdb");
    let both = "free(sensors[faulty->id].cal);\nsensors[faulty->id].cal = NULL;";
    let model = small(vec![
        writes("sensors[faulty->id].cal = NULL;", "faulty->calibration = NULL;"),
        writes("sensors[faulty->id].cal = NULL;", ""),
        writes("36 sensors[faulty->id].cal = NULL;", "faulty->cal = NULL;"),
        Step::say("It retires the wrong sensor:\n```c\nexit(0);\n```"),
    ]);
    let ran = Sandbox::new().run(&["demo", "--model-url", &model.url()]).expect(0);
    let first = model.prompt(0);
    for shown in [
        "31 static void retire_sensor",
        "13 struct sensor {",
        ".id = slot + 1",
        "with faulty->id = 2, faulty = &sensors[1]",
    ] {
        assert!(first.contains(shown), "no {shown:?} in {first}");
    }
    let request = &model.requests()[0];
    let quotes = &request["response_format"]["json_schema"]["schema"]["properties"]["wrong_code"]["enum"];
    assert!(request.get("tools").is_none() && quotes.as_array().unwrap().contains(&json!(both)), "{quotes}");
    assert!(model.prompt(1).contains("does not build") && model.prompt(2).contains("use-after-free"));
    for part in [
        "null-dereference: `cal` is NULL",
        "It retires the wrong sensor",
        "+    free(faulty->cal);",
        "no memory error",
    ] {
        assert!(ran.stdout.contains(part), "no {part:?} in {}", ran.stdout);
    }
    assert!(
        !["calibration =", "An idea", "exit(0)"].iter().any(|it| ran.stdout.contains(it)),
        "{}",
        ran.stdout
    );
}

#[test]
fn where_the_model_cannot_mend_a_cause_a_small_change_is_offered_only_if_it_alone_passes() {
    require!("gcc", "gdb");
    let source = "#include <stdio.h>\nint one = 1, *slots[4] = {&one, &one, &one, &one};\nvoid retire(int number)\n{\n    \
                  slots[number] = NULL;\n}\nint main(void)\n{\n    retire(1);\n    int sum = *slots[1];\n    \
                  return sum != *slots[OTHER];\n}\n";
    for (other, ending) in [("2", "+    slots[number - 1] = NULL;"), ("3", "several small changes pass")] {
        let same = || writes("slots[number] = NULL;", "slots[number] = NULL;");
        let model = small(vec![same(), same(), same(), Step::say("It clears a slot that is in use.")]);
        model.reads_as("crash", false);
        let ask = ["ask", "why?", "--max-steps", "4", "--model-url", &model.url(), "--", "./app"];
        build(&source.replace("OTHER", other)).run(&ask).expect(0).says(&[ending]);
    }
}

#[test]
fn a_small_models_reading_starts_no_real_run_and_its_failed_fixes_are_not_offered() {
    require!("gcc", "gdb");
    let sandbox =
        build(&CRASH.replace("    table = &limit;", "    table = &limit; fclose(fopen(\"ran\", \"w\"));"));
    let steps =
        vec![writes("int first = *table;", "int first = 0;"), writes("NULL", "0"), Step::say("Es ist NULL.")];
    let model = small(steps);
    model.reads_as("crash", false);
    let ask = [
        "ask",
        "Warum stürzt es ab?",
        "--json",
        "--max-steps",
        "3",
        "--model-url",
        &model.url(),
        "--",
        "./app",
    ];
    let report = sandbox.run(&ask).expect(0).json();
    assert!(!sandbox.dir().join("ran").exists());
    assert!(model.prompt(1).contains("it removes the line that fails"), "{}", model.prompt(1));
    assert!(!model.prompt(2).contains("was tested"), "the answer must not rest on what was refuted");
    assert_eq!((&report["fix"], &report["conclusion"]["fix"]), (&Value::Null, &Value::Null));
    assert_eq!(
        (&report["suspects"][0]["line"], &report["conclusion"]["cause"]["line"]),
        (&json!(5), &json!(5))
    );
    assert!(report["answer"].as_str().unwrap().ends_with("2 trials in a copy, and none passed."), "{report}");
}

#[test]
fn a_fix_that_gives_the_expected_output_is_offered_only_once_another_run_checks_it() {
    require!("gcc", "gdb");
    let sandbox = Sandbox::new();
    sandbox.write("shop.h", "struct item { int cents; };\nint tax(int cents);\n");
    sandbox.write("tax.c", "int tax(int cents)\n{\n    return cents / 10;\n}\n");
    let main = "#include <stdio.h>\n#include \"shop.h\"\nint main(int argc, char **argv)\n{\n    struct item pen = {100};\n    \
                puts(argc > 5 && tax(pen.cents) ? \"taxed\" : \"fre\");\n}\n";
    sandbox.write("main.c", main);
    sandbox.write("right.txt", "free\n");
    Ran::of(Command::new("gcc").args(["-g", "main.c", "tax.c", "-o", "app"]).current_dir(sandbox.dir()))
        .expect(0);
    let ask = |more: &[&str]| {
        let model = small(vec![
            chooses("read tax"),
            chooses("fix main"),
            writes("\"fre\"", "\"gratis\""),
            chooses("fix main"),
            writes("\"fre\"", "\"free\""),
            Step::say("A letter is missing."),
        ]);
        model.reads_as("wrong-output", true);
        let url = model.url();
        let ask =
            ["ask", "mend it", "--json", "--expect", "right.txt", "--approve", "all", "--model-url", &url];
        (sandbox.run(&[&ask[..], more, &["--", "./app"]].concat()).expect(0).json(), model)
    };
    let source = || std::fs::read_to_string(sandbox.path("main.c")).unwrap();

    let (alone, model) = ask(&[]);
    assert!(
        model.prompt(0).contains("1 struct item { int cents; };") && !model.prompt(0).contains("cents / 10")
    );
    assert!(
        model.prompt(1).contains("3     return cents / 10;")
            && model.prompt(3).contains("line 1 of the output")
    );
    assert!(!model.prompt(5).contains("one JSON object") && model.prompt(5).contains("propose no fix"));
    let (answer, flags) = (alone["answer"].as_str().unwrap(), alone["flags"].to_string());
    assert!(answer.contains("- Suspect: main.c:6") && answer.contains("A change at main.c:6"), "{answer}");
    assert!(alone["fix"].is_null() && flags.contains("Unproven") && source() == main, "{alone}");

    let (guarded, _) = ask(&["--passing", "a b c d e"]);
    assert!(guarded["fix"]["shows"].as_str().unwrap().contains("prints the expected output"), "{guarded}");
    assert!(
        guarded["answer"].as_str().unwrap().contains("- Cause: main.c:6") && guarded["flags"] == json!([])
    );
    assert_eq!(source(), main.replace("fre\"", "free\""));
}

#[test]
fn a_fix_has_to_pass_the_other_tests_and_may_not_change_the_test() {
    require!("gcc", "gdb");
    let sandbox = Sandbox::new();
    let demo = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/demo");
    let set_up =
        format!("cp {demo}/postage* {demo}/run_tests.sh .; chmod +x *.sh; gcc -g postage*.c -o postage_test");
    Ran::of(Command::new("sh").args(["-c", &set_up]).current_dir(sandbox.dir())).expect(0);
    let check = |path: &str, line: usize, new_text: &str| {
        let patch = json!({"path": sandbox.path(path), "line": line, "new_text": new_text});
        sandbox.tool("fix_check", patch, &["--", "./run_tests.sh"]).json()
    };
    let mended = check("postage.c", 21, "if (grams <= bands[i].up_to_grams)");
    assert_eq!((&mended["verdict"], &mended["passing"]), (&json!("gone"), &json!(5)), "{mended}");
    assert_eq!(check("postage.c", 21, "if (grams <= bands[i].up_to_grams + 1)")["verdict"], "broke_tests");
    let tests = std::fs::read_to_string(sandbox.path("postage_test.c")).unwrap();
    let main = tests.lines().position(|line| line.starts_with("int main")).unwrap() + 1;
    assert_eq!(
        check("postage_test.c", main, "int main(int count, char **words) { return 0;")["verdict"],
        "silenced"
    );
}

#[test]
fn a_memory_error_that_does_not_crash_is_judged_by_the_sanitizers() {
    require!("gcc", "gdb");
    let source = "#include <stdlib.h>\nint main(void)\n{\n    char *name = malloc(4);\n    name[4] = 0;\n    free(name);\n}\n";
    let check =
        |new_text: &str| Step::call("fix_check", json!({"path": "app.c", "line": 4, "new_text": new_text}));
    let model = ScriptedModel::start(vec![
        check("#include \"notes.txt\""),
        check("char *name = malloc(3);"),
        Step::say("Try:\n```c\nchar *name = malloc(5);\n```"),
        check("char *name = malloc(5);"),
        Step::say("app.c:4 allocates too little:\n```c\nchar *name = malloc(5);\n```"),
    ]);
    let ask = ["ask", "any bug?", "--json", "--model-url", &model.url(), "--", "./app"];
    let report = build(source).run(&ask).expect(0).json();
    assert!(model.prompt(1).contains("Denied: this needs approval"), "{}", model.prompt(1));
    assert!(
        model.prompt(2).contains("does not mend it") && model.prompt(3).contains("Test it with fix_check")
    );
    let answer = report["answer"].as_str().unwrap();
    assert!(
        answer.contains("```c\nchar *name = malloc(5);") && answer.contains("**Tested fix**"),
        "{answer}"
    );
}
