//! The shared debugger on a real gdb, through each transport.

use std::time::Duration;

use super::testing::{Rig, Spinner, events_of, settings};
use super::*;
use crate::config::gdb::{Seconds, Transport};
use crate::parts::{PATIENCE, eventually, require};
use crate::program::own::is_own_code;
use crate::protocol::debug::{DebugCommand, Motion, Terminal};
use crate::protocol::event::Actor;
use crate::protocol::subject::Subject;
use crate::state::debug::{DebugState, Program};

macro_rules! on_each_transport {
    ($($test:ident),*) => {
        $(mod $test {
            use super::*;

            #[tokio::test]
            async fn tmux() {
                require!("gdb", "gcc", "tmux");
                $test(Transport::Tmux).await;
            }

            #[tokio::test]
            async fn plain() {
                require!("gdb", "gcc");
                $test(Transport::Plain).await;
            }
        })*
    };
}

on_each_transport!(
    the_person_and_the_agent_see_each_other,
    the_program_has_a_terminal_of_its_own,
    nothing_wedges_gdb,
    typed_replies_do_not_depend_on_the_persons_settings,
    an_attached_process_outlives_gdb
);

fn is_at(line: u32) -> impl Fn(&DebugState) -> bool {
    move |state| {
        matches!(state.program, Program::Stopped(_))
            && state.frame.as_ref().is_some_and(|it| it.line == Some(line))
    }
}

fn console_has(text: &'static str) -> impl Fn(&DebugState) -> bool {
    move |state| state.console.cells().contents().contains(text)
}

async fn type_in(rig: &Rig, terminal: Terminal, keys: &str) {
    rig.inspector.command(DebugCommand::Type { terminal, bytes: keys.into() }, &rig.scope).await.unwrap();
}

async fn the_person_and_the_agent_see_each_other(transport: Transport) {
    let rig = Rig::new(settings(transport));
    let (debuggers, scope, agent) = (&rig.debuggers, &rig.scope, rig.test.bus.scope(Actor::Agent));
    let mut moves = debuggers.user_moves();
    debuggers.load(&rig.subject(&[]), &agent).await.unwrap();
    debuggers.run_to_main(scope).await.unwrap();
    rig.until("the locals", |state| {
        state.inspection.process.locals.first().is_some_and(|local| local.name == "argc")
    })
    .await;
    let gdb = debuggers.shared(scope).await.unwrap();
    gdb.go(Move::Next, PATIENCE, &agent).await.unwrap();
    rig.until("the agent's step", console_has("(agent) next\n41")).await;
    assert!(!moves.has_changed().unwrap());
    assert_eq!(debuggers.take_user_activity(), None);

    type_in(&rig, Terminal::Console, "stex\x7fp\r").await;
    rig.until("the typed step", is_at(17)).await;
    moves.changed().await.unwrap();
    type_in(&rig, Terminal::Console, "print a * 21\r").await;
    rig.until("the whole line of the answer", console_has("$1 = 42\n(gdb)")).await;
    let activity = debuggers.take_user_activity().unwrap();
    assert!(
        activity.starts_with("(gdb) step\n") && activity.contains("(gdb) print a * 21\n$1 = 42"),
        "{activity}"
    );
    assert!(activity.ends_with("stopped in add at walk.c:17."), "{activity}");

    type_in(&rig, Terminal::Console, "up\r").await;
    rig.until("the caller's frame", is_at(41)).await;
    let file = crate::parts::source("gdb/walk.c").display().to_string();
    let toggle = DebugCommand::ToggleBreakpoint { file, line: 44 };
    rig.inspector.command(toggle.clone(), scope).await.unwrap();
    rig.inspector.command(DebugCommand::Move(Motion::Continue), scope).await.unwrap();
    rig.until("the breakpoint", |state| is_at(44)(state) && state.breakpoints.iter().any(|it| it.hits == 1))
        .await;
    rig.inspector.command(toggle, scope).await.unwrap();
    type_in(&rig, Terminal::Console, "kill\r").await;
    rig.until("the kill", |state| {
        state.breakpoints.is_empty() && matches!(state.program, Program::Exited(_))
    })
    .await;

    type_in(&rig, Terminal::Console, "quit\r").await;
    rig.until("gdb's end", |state| matches!(state.program, Program::None)).await;
    type_in(&rig, Terminal::Console, "print 6 * 8\r").await;
    rig.until("another gdb", console_has("$1 = 48")).await;
    debuggers.shut_down().await;
}

async fn the_program_has_a_terminal_of_its_own(transport: Transport) {
    let rig = Rig::new(settings(transport));
    let run = async |args: &[&str]| {
        let gdb = rig.debuggers.load_as(&rig.subject(args), false, &rig.scope).await.unwrap();
        gdb.resume(Move::Run, &rig.scope).await.unwrap();
        gdb
    };
    let report = StopReport::awaited(&*run(&["forge"]).await, PATIENCE, &rig.scope).await.unwrap();
    assert_eq!(report.exit_code, Some(10), "the status is octal in MI");
    assert_eq!(
        report.output,
        "total 10\n*stopped,reason=\"exited-normally\"\n1^done\n%exit\n\u{fffd}\u{fffd}\n"
    );

    let hostile = ["a b", "", "$(echo no); `x` > y &", "it's \"q\" \\", "two\nlines", "-caf\u{e9}"];
    let report = StopReport::awaited(&*run(&[&["args"], &hostile[..]].concat()).await, PATIENCE, &rig.scope)
        .await
        .unwrap();
    assert_eq!(report.output, format!("total 10\n<{}>\n", hostile.join(">\n<")));

    let gdb = run(&["ask"]).await;
    type_in(&rig, Terminal::Program, "hello\r").await;
    assert!(StopReport::awaited(&gdb, PATIENCE, &rig.scope).await.unwrap().output.ends_with("got hello\n"));

    let gdb = run(&["flood"]).await;
    assert!(StopReport::awaited(&gdb, PATIENCE, &rig.scope).await.unwrap().output.ends_with("049999\n"));
    let (old, offset) = gdb.terminal.output_since(0);
    assert!(old.ends_with("049999\n"));
    assert_eq!(gdb.terminal.output_since(offset), (String::new(), offset));
    rig.until("the flood's end", |state| state.program_terminal.cells().contents().contains("049999")).await;
    rig.debuggers.shut_down().await;
    let skipped: u64 =
        events_of(&rig.test, "gdb.cut").await.iter().map(|cut| cut["skipped"].as_u64().unwrap()).sum();
    assert!(skipped > 2_000_000, "{skipped}");
}

async fn typed_replies_do_not_depend_on_the_persons_settings(transport: Transport) {
    use super::mi::*;
    let rig = Rig::new(settings(transport));
    let scope = &rig.scope;
    let gdb = rig.debuggers.load_as(&rig.subject(&["crash"]), false, scope).await.unwrap();
    for line in ["set radix 16", "set disassembly-flavor intel", "set print pretty on"] {
        // Only a gdb for x86 has flavours.
        let _ = gdb.execute(line, Calls::Forbidden, scope).await;
    }
    let at_return = Location::Line { file: "walk.c".into(), line: 18 };
    let add = InsertBreakpoint { condition: Some("a + 8 == 10".into()), ..InsertBreakpoint::new(at_return) };
    let (number, missing) = gdb.batch((add, Evaluate("nothing".into())), scope).await.unwrap();
    let number = number.unwrap().number;
    assert_eq!(missing.unwrap_err().kind, RefusalKind::NoSymbol);
    let Phase::Stopped(halt) = gdb.go(Move::Run, PATIENCE, scope).await.unwrap() else { panic!() };
    assert_eq!(halt.reason, StopReason::Breakpoint { number, is_temporary: false });

    let main = FrameId { thread: 1, level: 1 };
    let questions = (
        Evaluate("sum * 10".into()),
        Evaluate("sum * 10".into()).with_users_styles(),
        EvaluateNumber("argc".into()).at(main),
        ReadMemory { address: 0, length: 4 },
        Console("x/8i $pc".into()),
        vec![ListFrames(0..9), ListFrames(9..10)],
    );
    let (standard, typed, argc, memory, code, frames) = gdb.batch(questions, scope).await.unwrap();
    assert_eq!((&*standard.unwrap(), &*typed.unwrap(), argc), ("50", "0x50", Ok(2)));
    assert_eq!(memory.unwrap_err().kind, RefusalKind::MemoryUnreadable);
    assert!(!code.unwrap().contains("DWORD PTR"));
    assert_eq!(
        frames[0].as_ref().unwrap().iter().map(|it| &it.function).collect::<Vec<_>>(),
        ["add", "main"]
    );
    assert!(frames[1].is_err());

    gdb.context(scope).await.unwrap();
    gdb.request(IgnoreBreakpoint { number, hits: 12 }, scope).await.unwrap();
    assert_eq!(gdb.breakpoints()[0].skip, 12);
    let shown = gdb.batch(["print elements", "print pretty"].map(ShowSetting), scope).await.unwrap();
    assert_eq!(shown.map(Result::unwrap), ["200", "on"], "the person's settings are back");
    let Phase::Stopped(halt) = gdb.go(Move::Continue, PATIENCE, scope).await.unwrap() else { panic!() };
    assert_eq!(halt.reason.signal(), Some("SIGSEGV"));
}

async fn nothing_wedges_gdb(transport: Transport) {
    let mut settings = settings(transport);
    settings.gdb.timeouts.call_seconds = Seconds(Duration::from_secs(1));
    let rig = Rig::new(settings);
    let scope = &rig.scope;
    let gdb = rig.debuggers.load_as(&rig.subject(&["spin"]), false, scope).await.unwrap();
    gdb.go(Move::Start, PATIENCE, scope).await.unwrap();
    let fails = |outcome: anyhow::Result<String>, words: &str| {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    };
    fails(gdb.evaluate("add(1, 2)", Calls::Forbidden, scope).await, "may-call-functions is off");
    fails(gdb.evaluate("hang()", Calls::Allowed, scope).await, "gdb is usable again");
    assert_eq!(StopReport::of(&gdb, scope).await.unwrap().stack.len(), 1, "the call was unwound");
    assert_eq!(
        gdb.evaluate(&format!("{}1", "1+".repeat(3000)), Calls::Forbidden, scope).await.unwrap(),
        "3001"
    );

    let execute = async |text| gdb.execute(text, Calls::Allowed, scope).await.map(|executed| executed.output);
    execute("define never-closed").await.unwrap();
    assert_eq!(execute("if 1\necho yes\nend").await.unwrap(), "yes");
    assert_eq!(execute("shell cat; echo '1^done'").await.unwrap(), "1^done\n");

    execute("break *1").await.map(drop).unwrap_or_default();
    let error = gdb.go(Move::Next, PATIENCE, scope).await.unwrap_err().to_string();
    assert!(error.contains("Cannot insert breakpoint"), "{error}");
    execute("delete").await.unwrap();

    // The program blocks SIGINT, which is all that gdb's own interrupt sends.
    execute("continue").await.unwrap();
    assert!(gdb.wait(Duration::from_millis(10), scope).await.unwrap().is_running());
    rig.until("the loop", |state| state.program_terminal.cells().contents().contains("spinning")).await;
    rig.inspector.command(DebugCommand::Move(Motion::Next), scope).await.unwrap();
    gdb.interrupt(scope).await.unwrap();
    let report = StopReport::of(&gdb, scope).await.unwrap();
    assert_eq!(report.reason.as_deref(), Some("interrupted"));
    assert!(is_own_code(&report.frame.unwrap()));
    rig.debuggers.shut_down().await;
}

async fn an_attached_process_outlives_gdb(transport: Transport) {
    let rig = Rig::new(settings(transport));
    let (process, scope) = (Spinner::start(&rig.program, &["spin"]), &rig.scope);
    let gdb = rig.debuggers.load_as(&Subject::Pid { pid: process.0.id() }, false, scope).await.unwrap();
    let described = rig.debuggers.describe(scope).await.unwrap();
    assert!(
        described.starts_with("Stopped (attached)") && described.contains("spin at walk.c:"),
        "{described}"
    );
    assert!(gdb.execute("run", Calls::Allowed, scope).await.is_err());
    gdb.set_breakpoint("add", false, scope).await.unwrap();
    gdb.resume(Move::Run, scope).await.unwrap();
    assert_eq!(gdb.pid(), Some(process.0.id()));

    let before = rig.test.events().await.len();
    rig.debuggers.shut_down().await;
    assert_eq!(rig.test.events().await.len(), before, "shutting down changes no pane");
    eventually("the detach", || process.is_free().then_some(()));
    let is_gone = |stat: std::io::Result<String>| stat.map_or(true, |stat| stat.contains(") Z "));
    assert!(is_gone(std::fs::read_to_string(format!("/proc/{}/stat", gdb.gdb_pid))));
}

#[tokio::test]
async fn a_cancelled_live_call_leaves_the_process_running() {
    require!("gdb", "gcc");
    let rig = Rig::new(settings(Transport::Plain));
    let process = Spinner::start(&rig.program, &["spin"]);
    let subject = Subject::Pid { pid: process.0.id() };
    let (gdb, _) = rig.debuggers.shared_running(Some(&subject), &rig.scope).await.unwrap();
    let (caller, mut status) = (rig.scope.child(), gdb.status.subscribe());
    let query = crate::inspect::live::Query::Evaluate { expression: "hang()".into() };
    let cancel = async {
        drop(status.wait_for(|status| status.is_hushed).await);
        caller.cancel.cancel();
    };
    assert!(tokio::join!(query.ask(&gdb, Calls::Allowed, true, &caller), cancel).0.is_err());
    assert!(gdb.phase().is_running());

    gdb.interrupt(&rig.scope).await.unwrap();
    gdb.execute("detach", Calls::Allowed, &rig.scope).await.unwrap();
    assert!(crate::inspect::require_own_program(&gdb).is_err(), "a restart would run a second copy");
    rig.debuggers.shut_down().await;
}

#[tokio::test]
async fn a_private_debugger_leaves_the_panes_alone() {
    require!("gdb", "gcc");
    let rig = Rig::new(settings(Transport::Auto));
    let gdb = rig.debuggers.private(&rig.scope).await.unwrap();
    gdb.load(&rig.subject(&["abort"]), &rig.scope).await.unwrap();
    gdb.resume(Move::Run, &rig.scope).await.unwrap();
    let report = StopReport::awaited(&gdb, PATIENCE, &rig.scope).await.unwrap();
    assert_eq!((report.signal.as_deref(), report.frame.unwrap().line), (Some("SIGABRT"), Some(46)));
    gdb.close().await;
    rig.test.bus.flush().await;
    assert!(rig.test.bus.state().read().debug.subject.is_none());
}
