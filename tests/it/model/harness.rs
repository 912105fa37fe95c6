//! The harness on real programs, with a scripted model.

use serde_json::{Value, json};

use crate::parts::require;
use crate::support::machines;
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Ran, Sandbox, events};

pub(super) const CRASH: &str = "#include <stdio.h>
int limit = 8, *table;
void set_up(void)
{
    table = NULL;
}
int main(int argc, char **argv)
{
    table = &limit;
    if (argc < 2)
        set_up();
    int first = *table;
    printf(\"limit: %d\\n\", first);
}
";

/// Builds `source` as `app.c` in the sandbox, where a patch may change it.
pub(super) fn build(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", source);
    Ran::of(std::process::Command::new("gcc").args(["-g", "app.c", "-o", "app"]).current_dir(sandbox.dir()))
        .expect(0);
    sandbox
}

fn ask(sandbox: &Sandbox, model: &ScriptedModel, words: &[&str]) -> Value {
    sandbox
        .run(&[&["ask", "--json", "--model-url", &model.url()], words, &["--", "./app"]].concat())
        .expect(0)
        .json()
}

fn concludes(fault: u32, cause: u32, fix: &str) -> Step {
    let (fault, cause) = (format!("app.c:{fault}"), format!("app.c:{cause}"));
    Step::say(&json!({"fault": fault, "why": "It is cleared.", "cause": cause, "fix": fix}).to_string())
}

fn text_of(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path(name)).unwrap()
}

#[test]
fn a_conclusion_is_the_models_own_and_is_flagged_where_it_strays_from_the_facts() {
    require!("gcc", "gdb");
    let sandbox = build(CRASH);
    let words = "`table` is never initialized, see app.c:99. It holds 0xdeadbeef.";
    let model = ScriptedModel::start(vec![Step::say(words), concludes(9, 11, "")]);
    // A server that is known to enforce a schema is asked to conclude even without the role.
    model.page("/v1/models", json!({"data": [{"id": "scripted", "owned_by": "llamacpp"}]}));
    let report = ask(&sandbox, &model, &["why does it crash?"]);

    assert!(model.prompt(0).contains("5     table = NULL;") && model.prompt(0).contains("Cause: app.c:5"));
    let conclusion = &report["conclusion"];
    assert_eq!((&conclusion["fault"]["line"], &conclusion["cause"]["line"]), (&json!(9), &json!(11)));
    assert!(report["answer"].as_str().unwrap().starts_with(words));
    let flags = report["flags"].to_string();
    for flag in [
        "the value was set: app.c:5",
        "is at app.c:12 in main, not app.c:9",
        "proves a cause at app.c:5 in set_up, and none at app.c:11",
        "app.c:99, the value 0xdeadbeef",
    ] {
        assert!(flags.contains(flag), "no {flag:?} in {flags}");
    }
    let requests = model.requests();
    let choices = requests[1]["response_format"].to_string();
    assert!(choices.contains("table = &limit;") && !choices.contains("app.c:99"), "{choices}");
    assert_eq!(requests[1]["tools"], requests[0]["tools"]);
    assert!(
        requests[1]["messages"].as_array().unwrap().starts_with(requests[0]["messages"].as_array().unwrap())
    );
    let session = report["session"].as_str().unwrap();
    sandbox
        .run(&["replay", session, "--at", "end", "--screen", "160x70"])
        .says(&["▎ Triage: facts from the debugger", "! Against the facts: the value was set"]);
}

#[test]
fn the_facts_of_one_program_flag_no_answer_about_the_next() {
    require!("gcc", "gdb");
    let load = Step::call("gdb_start_session_run", json!({"binary": "/bin/true"}));
    let model = ScriptedModel::start(vec![load, Step::say("That one ends in a deadlock.")]);
    let report = ask(&build(CRASH), &model, &["why does it crash?", "--approve", "all"]);
    assert_eq!(report["flags"], json!([]));
}

#[test]
fn a_server_that_refuses_a_schema_still_concludes_and_a_sound_answer_has_no_flag() {
    require!("gcc", "gdb");
    let refusal = Step::status(400, json!({"error": "response_format is not supported"}));
    let model = ScriptedModel::start(vec![Step::say("app.c:5 clears it."), refusal, concludes(12, 5, ";")]);
    let sandbox = build(CRASH);
    let report = ask(&sandbox, &model, &["why?", "--role", "triage"]);
    assert_eq!(
        (&report["conclusion"]["cause"], &report["flags"]),
        (&json!({"file": "app.c", "line": 5}), &json!([]))
    );
    assert!(model.requests()[2].get("response_format").is_none());
    assert_eq!(text_of(&sandbox, "app.c"), CRASH, "nobody asked for a fix");
    sandbox.run(&["ask", "why?", "--role", "nonsense"]).expect(2).says(&["no role `nonsense`", "triage"]);
}

#[test]
fn a_patch_needs_approval_is_dropped_if_it_does_not_help_and_is_kept_if_it_does() {
    require!("gcc", "gdb");
    let sandbox = build(CRASH);
    let script = || vec![Step::say("."), concludes(12, 5, "table = 0;"), concludes(12, 5, "table = &limit;")];
    let fix = ["fix it", "--role", "triage"];
    let denied = ask(&sandbox, &ScriptedModel::start(script()), &fix);
    assert!(
        denied["answer"].as_str().unwrap().contains("needs approval") && text_of(&sandbox, "app.c") == CRASH
    );

    let model = ScriptedModel::start(script());
    let report = ask(&sandbox, &model, &[&fix[..], &["--approve", "all"]].concat());
    assert!(model.prompt(2).contains("does not mend it"));
    assert!(
        report["answer"].as_str().unwrap().ends_with("The fault is gone. The patch is kept."),
        "{report}"
    );
    assert!(
        !report["answer"].as_str().unwrap().contains("table = 0")
            && report["conclusion"]["fix"] == "table = &limit;"
    );
    let asked =
        events(report["session"].as_str().unwrap()).into_iter().rfind(|it| it["type"] == "tool.decided");
    assert!(asked.unwrap()["action"].as_str().unwrap().contains("-    table = NULL;\n+    table = &limit;"));
    assert_eq!(text_of(&sandbox, "app.c"), CRASH.replace("NULL", "&limit"));
    Ran::of(&mut std::process::Command::new(sandbox.path("app"))).expect(0).says(&["limit: 8"]);
}

#[test]
fn a_patch_that_does_not_build_and_a_build_that_hides_the_fault_lose_nothing() {
    require!("gcc", "gdb");
    let sandbox = build(CRASH);
    let program = std::fs::read(sandbox.path("app")).unwrap();
    for (new_text, command, said) in [
        ("table = ;", "", "does not build"),
        (";", "rm app; false", "fails even without the patch"),
        (";", "echo 'int main() {}' | gcc -xc - -o app", "other code or data"),
    ] {
        let patch = json!({"path": "app.c", "line": 5, "new_text": new_text, "command": command});
        sandbox.tool("fix_try", patch, &["--", "./app"]).expect(1).says(&[said]);
        assert!(
            text_of(&sandbox, "app.c") == CRASH && std::fs::read(sandbox.path("app")).unwrap() == program
        );
    }
    let command = "rm -f app app.??????; gcc -g app.c -o app";
    let patch = json!({"path": "app.c", "line": 5, "new_text": "table = ;", "command": command});
    sandbox.tool("fix_try", patch, &["--", "./app"]).expect(1).says(&["does not build"]);
    assert!(text_of(&sandbox, "app.c") == CRASH && sandbox.dir().join("app").exists());
}

#[test]
fn the_hypothesis_role_runs_a_pair_that_differs_in_one_thing() {
    require!("gcc", "gdb");
    let pair = |change: Value| {
        let mut arguments = change;
        arguments["hypothesis"] = json!("set_up clears it");
        Step::call("ab_test", arguments)
    };
    let model = ScriptedModel::start(vec![
        pair(json!({"args": "x", "env": "A=1"})),
        Step::say("Supported, I think."),
        pair(json!({"env": "A=1"})),
        pair(json!({"set": "argc = 2", "at": "main"})),
        pair(json!({"args": "x"})),
        Step::say("Supported."),
    ]);
    let report = ask(&build(CRASH), &model, &["is it set_up?", "--role", "hypothesis", "--approve", "all"]);
    assert_eq!((&report["answer"], &report["flags"]), (&json!("Supported."), &json!([])));
    assert!(
        model.prompt(1).contains("differs in one thing") && model.prompt(2).contains("First call ab_test")
    );
    assert!(model.prompt(3).contains("makes no difference"));
    let last = model.prompt(5);
    assert!(
        last.contains("A, as it is: SIGSEGV in main") && last.matches("printing:\nlimit: 8").count() == 2,
        "{last}"
    );
}

#[test]
fn the_verifier_gets_the_claim_without_the_conversation_and_runs_the_program_again() {
    require!("gcc", "gdb");
    let sandbox =
        build(&CRASH.replace("    table = &limit;", "    table = &limit; fclose(fopen(\"ran\", \"w\"));"));
    let (held, release) = Step::call("open_session", json!({"dir": "last"})).held();
    let model = ScriptedModel::start(vec![
        Step::say("The walrus did it."),
        held,
        Step::say("Reproduced, it says."),
        Step::call("triage", json!({})),
        Step::say("Reproduced."),
        Step::say("Yes."),
    ]);
    let lines = sandbox.write("lines", "why?\n/role verification\ncheck that\n/role default\nsure?\n");
    let mut repl = sandbox.command(&["repl", "--model-url", &model.url(), "--", "./app"]);
    repl.stdin(std::fs::File::open(lines).unwrap());
    let repl = std::thread::spawn(move || Ran::of(&mut repl));
    let first = model.prompt(1);
    assert!(
        first.contains("Claim: null-dereference") && !first.contains("walrus") && !first.contains("Facts:"),
        "{first}"
    );
    std::fs::remove_file(sandbox.path("ran")).unwrap();
    drop(release);
    repl.join().unwrap().expect(0);
    assert!(model.prompt(2).contains("reads no earlier report") && model.prompt(3).contains("too early"));
    assert!(model.prompt(4).contains("SIGSEGV") && !sandbox.dir().join("ran").exists(), "it is contained");
    assert!(model.prompt(5).contains("walrus") && model.prompt(5).contains("Reproduced."));
}

#[test]
fn a_wrong_result_is_traced_from_the_line_that_printed_it_before_the_model_is_asked() {
    require!("gcc", "gdb");
    let source = "#include <stdio.h>\nint area(int side)\n{\n    return side + side;\n}\nint main(void)\n{\n\
        for (int side = 2; side < 5; side++) {\n    int cells = area(side);\n    printf(\"cells: %d\\n\", cells);\n}\n\
        puts(\"done\");\n}\n";
    let model = ScriptedModel::start(vec![Step::say(".")]);
    ask(&build(source), &model, &["why is \"cells: 6\" wrong?"]);
    let prompt = model.prompt(0);
    for fact in ["is printed at app.c:10", "app.c:4 in area returned 6", "side = 3", "2 int area(int side)"] {
        assert!(prompt.contains(fact), "no {fact:?} in {prompt}");
    }
}

#[test]
fn a_slow_program_is_profiled_before_the_model_is_asked() {
    require!("gcc", "gdb");
    if !crate::perf::perf_works() {
        return;
    }
    let source = "int main(void)\n{\n    for (volatile long i = 0; i < 200000000; i++);\n}\n";
    let model = ScriptedModel::start(vec![Step::say(".")]);
    ask(&build(source), &model, &["why is it slow?"]);
    assert!(model.prompt(0).contains("of the time is spent at app.c:3 in main"), "{}", model.prompt(0));
}

#[test]
fn the_agent_waits_for_a_line_of_output_and_then_for_a_stop() {
    require!("gcc", "gdb");
    let source = "#include <stdio.h>\n#include <unistd.h>\nint main(void)\n{\n    puts(\"listening\");\n\
        while (access(\"gate\", F_OK)) usleep(20000);\n    return *(volatile int *)0;\n}\n";
    let sandbox = build(source);
    let (held, release) = Step::call("wait_for", json!({})).held();
    let model = ScriptedModel::start(vec![
        Step::call("gdb_start_session_run", json!({"binary": "./app"})),
        Step::call("gdb_run", json!({"timeout": 0.01})),
        Step::call("wait_for", json!({"pattern": "listen"})),
        held,
        Step::say("It crashed."),
    ]);
    let mut ask = sandbox.command(&["ask", "?", "--approve", "all", "--model-url", &model.url()]);
    let ask = std::thread::spawn(move || Ran::of(&mut ask));
    assert!(model.prompt(3).ends_with("It came: listening"));
    drop(release);
    sandbox.write("gate", "");
    ask.join().unwrap().expect(0);
    assert!(model.prompt(4).contains("SIGSEGV"));
}

#[test]
fn a_failed_service_is_found_by_its_name_and_read_before_the_model_is_asked() {
    require!("gcc");
    let Some((server, _turn)) = machines::booted_system() else { return };
    let sandbox = Sandbox::new();
    std::fs::copy(sandbox.compile("model/backupd.c", &[]), server.dir().join("backupd")).unwrap();
    std::fs::write(server.dir().join("days"), "7\n").unwrap();
    let unit = "[Service]\nType=oneshot\nExecStart=/srv/backupd /srv/days";
    std::fs::write(server.dir().join("units/backupd.service"), unit).unwrap();
    let flags = server.flags_for(&format!("bob@127.0.0.1:{}", server.port));
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    sandbox.tool("systemd_start_service", json!({"service_name": "backupd"}), &flags).expect(1);
    let model = ScriptedModel::start(vec![Step::say(".")]);
    let ask = ["ask", "Warum fällt backupd aus?", "--approve", "all", "--model-url", &model.url()];
    sandbox.run(&[&ask[..], &flags].concat()).expect(0);
    for fact in ["backupd.service", "last exit code 2", "backupd.c:10 in days_to_keep returned -7"] {
        assert!(model.prompt(0).contains(fact), "no {fact:?} in {}", model.prompt(0));
    }
}
