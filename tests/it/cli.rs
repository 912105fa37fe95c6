//! The commands, their options and their exit statuses.

use serde_json::json;

use crate::parts::{self, require};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Ran, Sandbox, events};

#[test]
fn ask_prints_the_facts_and_the_answer_on_stdout_and_the_work_on_stderr() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("ledger.c", &[]);
    let model = ScriptedModel::start(vec![
        Step::call("gdb_print", json!({"expr": "accounts[1]"})),
        Step::think("The second is null.", "It is \x1b[31mnull."),
    ]);
    let port = model.port.to_string();
    let ran = sandbox.run(&[
        "why?",
        "--single",
        "--llama-host",
        "127.0.0.1",
        "--llama-port",
        &port,
        "--",
        &program,
    ]);
    let ran =
        ran.expect(0).says(&["ledger.c:12", "→ gdb_print", "0x0", "The second is null.", "backtrail replay"]);
    assert!(
        ran.stdout.contains("\nnull-dereference: ") && ran.stdout.ends_with("\n\nIt is null.\n"),
        "{}",
        ran.stdout
    );
}

#[test]
fn ask_as_json_has_the_published_shape_and_a_recording() {
    let sandbox = Sandbox::new();
    let arguments = json!({"path": sandbox.write("notes", "42")});
    let model =
        ScriptedModel::start(vec![Step::call("linux_read_file", arguments.clone()), Step::say("42.")]);
    let answer = sandbox.run(&["ask", "what?", "--json", "--model-url", &model.url()]).expect(0).json();
    assert_eq!(answer["answer"], "42.");
    assert_eq!(
        answer["tool_calls"],
        json!([{"name": "linux_read_file", "arguments": arguments, "ok": true}])
    );
    let dir = answer["session"].as_str().unwrap();
    assert!(dir.starts_with(&sandbox.path(".local/share/backtrail")));
    assert_eq!(events(dir).last().unwrap()["type"], "run.ended");
    sandbox.run(&["ask", "what?", "--session-dir", dir]).expect(2).says(&["already holds a recording"]);
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let sandbox = Sandbox::new();
    let model = ScriptedModel::start((0..3).map(|_| Step::say("Hi.")).collect());
    sandbox
        .write(".config/backtrail/config.toml", format!("[model]\nurl = '{}'\nname = 'file'", model.url()));
    sandbox.run(&["ask", "hi"]).expect(0);
    Ran::of(sandbox.command(&["ask", "hi"]).env("BACKTRAIL_MODEL", "variable")).expect(0);
    let mut flagged = sandbox.command(&["--no-tools", "ask", "hi", "--model", "flag"]);
    Ran::of(flagged.env("BACKTRAIL_MODEL", "variable")).expect(0);
    let asked: Vec<_> =
        model.requests().iter().map(|it| (it["model"].clone(), it["tools"].is_array())).collect();
    assert_eq!(asked, [(json!("file"), true), (json!("variable"), true), (json!("flag"), false)]);
}

#[test]
fn bad_usage_ends_with_status_2_and_the_remedy() {
    require!("gdb");
    let sandbox = Sandbox::new();
    let config = sandbox.write("bad.toml", "[gdb]\npth = 'gdb'\n");
    let dead = format!("http://127.0.0.1:{}/v1", parts::free_port());
    for (args, remedy) in [
        (&["tols"][..], "Did you mean `tools`?"),
        (&["/bin/true"], "backtrail -- /bin/true"),
        (&["--", "/bin/true"], "needs a terminal"),
        (&["tool", "gdb_bactrace"], "Did you mean `gdb_backtrace`?"),
        (&["tool", "gdb_print", "{expr"], "gdb_print(expr: string"),
        (&["tools", "--config", &config], "bad.toml:2"),
        (&["tools", "--source-map", "/build"], "is not FROM=TO"),
        (&["profile", "--duration", "inf", "--", "/bin/true"], "over 0 seconds"),
        (&["symbols", "export", &config, "--out", "bad.toml"], "is the symbol file itself"),
        (&["ask", "why?", "--model-url", &dead], "--model-url"),
        (&["ask", "why?", "--", "./missing"], "missing"),
        (&["ask", "why?", "--gdb-path", "/no/gdb", "--", "/bin/true"], "/no/gdb"),
    ] {
        sandbox.run(args).expect(2).says(&[remedy]);
    }
}

#[test]
fn output_that_cannot_be_written_is_an_error_unless_its_reader_has_left() {
    let sandbox = Sandbox::new();
    let recording = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/recordings/greenhouse");
    for args in [&["config-example"][..], &["sessions", "export", recording]] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let ran = sandbox.command(args).stdout(full).output().unwrap();
        assert_eq!(ran.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&ran.stderr).contains("cannot write the output"));
        let (_, closed) = std::io::pipe().unwrap();
        assert!(sandbox.command(args).stdout(closed).status().unwrap().success());
    }
}

#[test]
fn a_script_that_is_stopped_takes_its_children_with_it() {
    let sandbox = Sandbox::new();
    // The script interrupts backtrail once its child is there, which ends it as a time-out does.
    let script = sandbox.write("script", "sleep 600 &\necho $! >child\nkill -TERM $PPID\nwait\n");
    sandbox.run(&["run", "sh", &script]);
    let child = std::fs::read_to_string(sandbox.path("child")).unwrap();
    parts::eventually("the child's end", || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.trim())).unwrap_or_default();
        (stat.is_empty() || stat.contains(") Z ")).then_some(())
    });
}

#[test]
fn a_program_on_the_path_is_found_although_the_shell_has_a_builtin_of_its_name() {
    require!("gdb");
    assert_eq!(Sandbox::new().run(&["triage", "--json", "--", "true"]).expect(0).json()["kind"], "none");
}

#[test]
fn a_bad_call_fails_with_the_way_to_mend_it() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("notes", "abcdef");
    let call = |arguments| sandbox.tool("linux_read_file", arguments, &[]);
    call(json!({})).expect(1).says(&["`path` is missing", "linux_read_file(path: string"]);
    call(json!({"file_path": path})).expect(1).says(&["Did you mean `path`?"]);
    call(json!({"path": path, "max_bytes": "many"})).expect(1).says(&["`max_bytes` must be of type integer"]);
    assert!(!call(json!({"path": path, "max_bytes": "3"})).expect(0).says(&["abc"]).stdout.contains("abcd"));
}

#[test]
fn the_tool_reference_is_that_of_the_registry() {
    let printed = Sandbox::new().run(&["tools", "--markdown"]).expect(0).stdout;
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tools.md")).unwrap();
    assert!(printed == page, "run `backtrail tools --markdown > docs/tools.md`");
}

#[test]
fn the_demo_shows_its_crash_with_no_terminal_and_no_model() {
    require!("gdb", "gcc");
    Sandbox::new().run(&["demo"]).expect(0).says(&["SIGSEGV", "to_celsius", "average_temperature", "--yes"]);
}

#[test]
fn doctor_names_each_lack_with_its_remedy() {
    require!("gdb", "tmux");
    let (sandbox, model) = (Sandbox::new(), ScriptedModel::start(Vec::new()));
    sandbox.run(&["doctor", "--model-url", &model.url()]).expect(0).says(&["GNU gdb", "scripted", "8192"]);
    let dead = format!("http://127.0.0.1:{}/v1", parts::free_port());
    let ran = sandbox.run(&["doctor", "--gdb-path", "/no/gdb", "--model-url", &dead]);
    ran.expect(1).says(&["FAIL  gdb", "--gdb-path", "FAIL  chat"]);
    sandbox.run(&["sessions", "show", "last"]).expect(2);
}

#[test]
fn the_repl_takes_gdb_shell_tools_and_questions() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("ledger.c", &[]);
    let model = ScriptedModel::start(vec![Step::say("Two accounts.")]);
    let lines = ">break total\r\n>run\n/gdb_print count * 21\n!echo from-$((1+1))\n/nope\nhow many?\n/quit\n!echo late\n";
    let input = std::fs::File::open(sandbox.write("lines", lines)).unwrap();
    let ran = Ran::of(sandbox.command(&["repl", "--model-url", &model.url(), "--", &program]).stdin(input));
    let ran = ran.expect(0).says(&["ledger.c:10", "42", "from-2", "There is no /nope"]);
    assert!(ran.stdout.ends_with("Two accounts.\n"), "{}", ran.stdout);
    assert!(model.prompt(0).contains("count * 21"), "the agent is told what the user did");
}
