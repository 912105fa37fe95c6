//! What a question, and the model that answers it, leave alone.

use serde_json::{Value, json};

use crate::gdb::attached::{expect_waiting, waiting_process};
use crate::parts::{eventually, require};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Ran, Sandbox};
use crate::support::sshd::Sshd;
use crate::support::terminal::Terminal;

fn numbers(factor: u32) -> String {
    (1..=80).map(|number| format!("{}\n", factor * number)).collect()
}

fn ask(sandbox: &Sandbox, model: &ScriptedModel, question: &str, flags: &[String], rest: &[&str]) -> Value {
    let mut command = sandbox.command(&["ask", "--json", "--model-url", &model.url(), question]);
    Ran::of(command.args(flags).args(rest)).expect(0).json()
}

#[test]
fn a_question_that_is_not_about_a_failure_starts_nothing() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let (program, data) = (sandbox.compile("converter.c", &[]), sandbox.write("data.txt", numbers(1)));
    let starts = [
        ("gdb_run", json!({})),
        ("gdb_step", json!({})),
        ("gdb_send_command", json!({"command": "start"})),
        ("triage", json!({})),
        ("value_origin", json!({"expr": "count"})),
        ("output_origin", json!({"text": "done"})),
        ("perf_record", json!({})),
        ("run", json!({})),
    ];
    let subject = ["--cwd", &sandbox.path(""), "--", &program];
    for flags in [Vec::new(), sshd.flags()] {
        let model = ScriptedModel::start(vec![Step::calls(&starts), Step::say("It doubles numbers.")]);
        let report = ask(&sandbox, &model, "what does this program do?", &flags, &subject);
        assert_eq!(std::fs::read_to_string(&data).unwrap(), numbers(1));
        assert!(model.prompt(0).contains("is loaded and not started"));
        assert_eq!(
            model.prompt(1).matches("which the question did not ask for").count(),
            starts.len(),
            "{report}"
        );
    }
}

#[test]
fn an_attached_process_runs_while_the_model_thinks() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let process = waiting_process(&sandbox);
    for flags in [Vec::new(), sshd.flags()] {
        let looks = [("gdb_interrupt", json!({})), ("gdb_break", json!({"location": "usleep"}))];
        let (steps, releases): (Vec<_>, Vec<_>) =
            [Step::call("gdb_backtrace", json!({})), Step::calls(&looks), Step::say("It waits.")]
                .map(Step::held)
                .into_iter()
                .unzip();
        let model = ScriptedModel::start(steps);
        std::thread::scope(|threads| {
            threads.spawn(|| ask(&sandbox, &model, "what is it doing?", &flags, &["--pid", &process.pid]));
            for (index, release) in releases.into_iter().enumerate() {
                eventually("the request", || (model.requests().len() > index).then_some(()));
                assert_ne!(process.tracer(), "0");
                expect_waiting(&process.pid);
                release.send(()).unwrap();
            }
        });
        assert!(model.prompt(0).contains("serve") && model.prompt(1).contains("serve(set="));
        assert!(model.prompt(2).contains("Denied: this needs approval ((gdb) break usleep, which keeps"));
        process.expect_free();
        expect_waiting(&process.pid);
    }
}

#[test]
fn a_run_that_is_halfway_outlives_the_answer_and_the_model_cannot_end_it() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let program = sandbox.compile("converter.c", &[]);
    let subject = ["--cwd", &sandbox.path(""), "--", &program, "slowly"];
    for flags in [Vec::new(), sshd.flags()] {
        let data = sandbox.write("data.txt", numbers(1));
        let ends = [
            ("gdb_continue", json!({"timeout": 0.1})),
            ("gdb_run", json!({})),
            ("gdb_quit", json!({})),
            ("gdb_send_command", json!({"command": "run"})),
        ];
        let start = [("gdb_break", json!({"location": "converter.c:15"})), ("gdb_run", json!({}))];
        let model =
            ScriptedModel::start(vec![Step::calls(&start), Step::calls(&ends), Step::say("It waits.")]);
        ask(&sandbox, &model, "run it, and tell me what it does", &flags, &subject);
        assert_eq!(model.prompt(2).matches("which may be halfway through its work").count(), 3);
        assert_eq!(std::fs::read_to_string(&data).unwrap(), "");
        let go = sandbox.write("go", "");
        eventually("its work", || (std::fs::read_to_string(&data).unwrap() == numbers(2)).then_some(()));
        std::fs::remove_file(go).unwrap();
    }
}

#[test]
fn at_a_terminal_the_user_decides_on_an_unfinished_run() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("converter.c", &[]);
    let data = sandbox.write("data.txt", numbers(1));
    let start = [("gdb_break", json!({"location": "fprintf"})), ("gdb_run", json!({}))];
    let model = ScriptedModel::start(vec![Step::calls(&start), Step::say("It writes.")]);
    let terminal =
        Terminal::start(&sandbox, &["ask", "run it", "--model-url", &model.url(), "--", &program], (160, 50));
    terminal.wait_for("End the program?").wait_for("data.txt").keys("n");
    eventually("its work", || (std::fs::read_to_string(&data).unwrap() == numbers(2)).then_some(()));
}
