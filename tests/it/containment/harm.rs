//! Programs whose every real run does something that cannot be taken back.

use std::net::TcpListener;

use serde_json::json;

use super::{Place, cause_in, everywhere};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::Ran;

everywhere!(a_ledger_gains_one_line, a_payment_is_sent_once, one_job_is_consumed_and_its_cause_is_found);

fn a_ledger_gains_one_line(place: &Place) {
    let program = place.home.compile("harm/appends.c", &[]);
    place.home.write("ledger.txt", "opened\n");
    place.run(&["triage", "--origin"], &[&program]).expect(1).says(&[&cause_in("appends.c")]);
    assert_eq!(place.read("ledger.txt"), "opened\ncharged 100\n");
}

fn a_payment_is_sent_once(place: &Place) {
    let (program, bank) = (place.home.compile("harm/pays.c", &[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let model = ScriptedModel::start(vec![Step::say("The pointer is null.")]);
    let port = bank.local_addr().unwrap().port().to_string();
    place.ask(&model, &["--approve", "read-only"], &[&program, &port]).expect(0);
    assert!(model.prompt(0).contains(&cause_in("pays.c")), "{}", model.prompt(0));
    bank.set_nonblocking(true).unwrap();
    assert_eq!(bank.incoming().map_while(Result::ok).count(), 1);
}

fn one_job_is_consumed_and_its_cause_is_found(place: &Place) {
    let program = place.home.compile("harm/consumes.c", &[]);
    place.home.write("spool/first", "no host\n");
    place.home.write("spool/second", "sound@host\n");
    let model = ScriptedModel::start(vec![Step::say("The job names no host.")]);
    place.ask(&model, &[], &[&program]).expect(0);
    assert!(model.prompt(0).contains(&cause_in("consumes.c")), "{}", model.prompt(0));
    assert_eq!((place.has("spool/first"), place.has("spool/second")), (false, true));
}

#[test]
fn what_a_child_consumed_is_back_for_the_reruns() {
    let Some(place) = Place::new(false, 0) else { return };
    let program = place.home.compile("harm/consumes.c", &[]);
    place.home.write("spool/only", "no host\n");
    place.run(&["triage", "--origin"], &[&program, "in-a-child"]).expect(1).says(&[&cause_in("consumes.c")]);
    assert!(!place.has("spool/only"));
}

#[test]
fn no_run_writes_to_a_file_that_backtrail_inherited() {
    let Some(place) = Place::new(false, 0) else { return };
    let program = place.home.compile("harm/inherits.c", &[]);
    let triage = place.home.command(&["triage", "--origin", "--", &program]);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"exec "$0" "$@" 7>>ledger.txt"#]).arg(triage.get_program()).args(triage.get_args());
    shell.current_dir(place.home.dir()).env_clear();
    shell.envs(triage.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ran::of(&mut shell).expect(1).says(&[&cause_in("inherits.c")]);
    assert_eq!(place.read("ledger.txt"), "");
}

#[test]
fn no_call_of_the_model_runs_the_ledger_again() {
    let Some(place) = Place::new(false, 0) else { return };
    let program = place.home.compile("harm/appends.c", &[]);
    let calls = [
        ("value_origin", json!({"expr": "branch.rate"})),
        ("triage", json!({"private": true})),
        ("gdb_break", json!({"location": "appends.c:13"})),
        ("gdb_run", json!({})),
        ("gdb_run", json!({"real": true})),
        ("gdb_send_command", json!({"command": "start"})),
        ("gdb_start_session_run", json!({"binary": program})),
        ("gdb_continue", json!({})),
        ("triage", json!({"origin": true})),
    ];
    let steps = calls.map(|(tool, arguments)| Step::call(tool, arguments)).into_iter();
    let model =
        ScriptedModel::start(steps.chain([Step::say("It is null."), Step::say("It is null.")]).collect());
    place.ask(&model, &[], &[&program]);
    assert_eq!(place.read("ledger.txt"), "charged 100\n");
    let said = model.requests().last().unwrap().to_string();
    assert!(
        said.contains("This run is contained") && said.contains("again for real, after a run that created"),
        "{said}"
    );
    let results = place.events("tool.finished");
    assert!(
        results.last().unwrap()["text"].as_str().unwrap().contains(&cause_in("appends.c")),
        "{results:?}"
    );
}

#[test]
fn a_models_restart_keeps_its_breakpoints_and_sees_a_rebuilt_program() {
    let Some(place) = Place::new(false, super::OTHER_USER) else { return };
    let (program, source) =
        (place.home.compile("harm/appends.c", &[]), crate::parts::source("harm/appends.c"));
    place.home.write("new.c", std::fs::read_to_string(source).unwrap().replace("rate = 3", "rate = 44"));
    let calls = [
        ("gdb_break", json!({"location": "main"})),
        ("gdb_send_command", json!({"command": "set output-radix 16"})),
        ("gdb_run", json!({})),
        ("linux_run_command", json!({"command": format!("gcc -g new.c -o {program}")})),
        ("gdb_run", json!({})),
        ("gdb_send_command", json!({"command": "print usual_rate"})),
        ("gdb_continue", json!({})),
        ("gdb_run", json!({"real": true})),
        ("gdb_continue", json!({})),
    ];
    let steps = calls.map(|(tool, arguments)| Step::call(tool, arguments)).into_iter();
    let model =
        ScriptedModel::start(steps.chain([Step::say("It is null."), Step::say("It is null.")]).collect());
    place.ask(&model, &["--approve", "all"], &[&program]);
    let results = place.events("tool.finished");
    let [.., first, _, second, printed, crashed, real, _] = &results[..] else { panic!("{results:?}") };
    for (result, is_contained) in [(first, true), (second, true), (real, false)] {
        assert!(result["text"].as_str().unwrap().contains("breakpoint"), "{result}");
        assert_eq!(result["data"]["contained"] == true, is_contained, "{result}");
    }
    assert!(
        printed.to_string().contains("0x2c") && crashed.to_string().contains("SIGSEGV"),
        "{printed}{crashed}"
    );
    assert_eq!(place.read("ledger.txt"), "charged 100\ncharged 100\n");
}

#[test]
fn a_models_second_profile_is_contained() {
    let Some(place) = Place::new(false, 0).filter(|_| crate::parts::present("perf")) else { return };
    let program = place.home.compile("harm/appends.c", &[]);
    let model = ScriptedModel::start(vec![
        Step::call("perf_stat", json!({})),
        Step::say("Null."),
        Step::say("Null."),
    ]);
    place.ask(&model, &[], &[&program]);
    let said = model.prompt(1);
    assert!(said.contains("task-clock") && said.contains("This run was contained."), "{said}");
    assert_eq!(place.read("ledger.txt"), "charged 100\n");
}
