//! Breaks each part under the IDE, at each of several moments, while it holds a process that it attached to.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::gdb::{Running, expect_gone};
use crate::parts::{eventually, require};
use crate::support::llama::Llama;
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Ran, Sandbox, events};
use crate::support::sshd::{Cable, Sshd};
use crate::support::terminal::Terminal;

const SIZE: (u16, u16) = (160, 50);
const TIMEOUTS: &str = "[gdb.timeouts]\nrun_seconds = 600\n";

/// Where the process runs, and how long gdb may take to answer.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Local,
    /// Only for a stall, since on a busy machine gdb may take this long for nothing.
    Impatient,
    Remote,
    /// Only for a link that stays down, since on a busy machine a rejoin may take as long as gdb waits here.
    Forsaken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    Stopped,
    Running,
    /// The agent waits for the program to stop.
    InACall,
}

struct Scene {
    ide: Option<Terminal>,
    process: Running,
    remote: Option<(Cable, Sshd)>,
    _model: ScriptedModel,
    sandbox: Sandbox,
}

/// The ids and names of the live processes that have this `HOME`, which only one test's do.
fn processes(home: &str) -> Vec<(Pid, String)> {
    let variable = format!("HOME={home}");
    let own = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let variables = std::fs::read(entry.path().join("environ")).ok()?;
        variables.split(|&byte| byte == 0).find(|it| *it == variable.as_bytes())?;
        Some((pid, std::fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ")))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(own).collect()
}

fn parent(pid: Pid) -> Pid {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    Pid::from_raw(status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap())
}

#[track_caller]
fn expect_none_left(home: &str) {
    let what = format!("the end of {:?}", processes(home));
    eventually(&what, || processes(home).is_empty().then_some(()));
}

impl Scene {
    fn open(moment: Moment, setting: Setting) -> Self {
        let sandbox = Sandbox::new();
        let process = Running::start(&sandbox.compile("gdb/walk.c", &[]), &["spin"]);
        let model = ScriptedModel::start(vec![Step::call("gdb_continue", json!({})), Step::say("It broke.")]);
        let is_remote = matches!(setting, Setting::Remote | Setting::Forsaken);
        let remote = is_remote.then(Sshd::start).map(|sshd| (sshd.cable(), sshd));
        let patience = match setting {
            Setting::Impatient => "eval_seconds = 4\n",
            Setting::Forsaken => "grace_seconds = 3\n",
            Setting::Local | Setting::Remote => "",
        };
        sandbox.write(".config/backtrail/config.toml", format!("{TIMEOUTS}{patience}"));
        sandbox.write(".ssh/config", "ServerAliveInterval 2\n");
        let mut args = remote.as_ref().map_or(Vec::new(), |(cable, sshd)| sshd.flags_for(&cable.target()));
        args.extend(
            ["--model-url", &model.url(), "--session-dir", "run", "--pid", &process.pid].map(String::from),
        );
        let ide = Terminal::start(&sandbox, &Vec::from_iter(args.iter().map(String::as_str)), SIZE);
        ide.wait_for("STOPPED").wait_for("walk.c:").keys("C-g i");
        match moment {
            Moment::Stopped => &ide,
            Moment::Running => ide.keys("F5").wait_for("RUNNING"),
            Moment::InACall => ide.enter("let it go on").wait_for("Running gdb_continue").wait_for("RUNNING"),
        };
        Self { ide: Some(ide), process, remote, _model: model, sandbox }
    }

    fn ide(&self) -> &Terminal {
        self.ide.as_ref().unwrap()
    }

    fn cable(&self) -> &Cable {
        &self.remote.as_ref().unwrap().0
    }

    fn target_home(&self) -> String {
        let remote = self.remote.as_ref().map(|(_, sshd)| sshd.dir().join("home").display().to_string());
        remote.unwrap_or_else(|| self.sandbox.path(""))
    }

    /// A process without a tracer names 0, and an orphan's parent is init. Neither may get a signal.
    #[track_caller]
    fn own(&self, pid: Pid) -> Pid {
        let own = processes(&self.target_home());
        assert!(own.iter().any(|(it, _)| *it == pid), "{pid} is not among this test's processes: {own:?}");
        pid
    }

    fn gdb(&self) -> Pid {
        self.own(Pid::from_raw(self.process.tracer().parse().unwrap()))
    }

    fn tmux(&self) -> Pid {
        self.own(parent(self.gdb()))
    }

    /// The process of sshd that serves backtrail's connection.
    fn sshd(&self) -> Pid {
        let client = processes(&self.target_home()).into_iter().find(|(_, line)| line.contains("-C attach"));
        let is_sshd =
            |pid: &Pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap().starts_with("sshd");
        std::iter::successors(client.map(|(pid, _)| pid), |pid| Some(parent(*pid))).find(is_sshd).unwrap()
    }

    /// Has the person ask something of gdb, which shows what is wrong with it.
    fn poke(&self) -> &Terminal {
        self.ide().enter(">print 6 * 7007")
    }

    fn finish(mut self) {
        if let Some(ide) = self.ide.take() {
            ide.type_text("still here").wait_for("❯ still here").quit();
        }
        self.process.expect_free();
        expect_none_left(&self.target_home());
        expect_none_left(&self.sandbox.path(""));
        assert_eq!(events(&self.sandbox.path("run")).pop().unwrap()["type"], "run.ended");
        self.sandbox.run(&["replay", "run", "--at", "end", "--screen", "160x50"]).expect(0).says(&["walk.c"]);
    }
}

/// Most of a run is waiting, so the moments share the time.
fn at_each_moment(setting: Setting, fault: impl Fn(&mut Scene) + Sync) {
    require!("gdb", "gcc", "tmux", "sshd");
    std::thread::scope(|threads| {
        for moment in [Moment::Stopped, Moment::Running, Moment::InACall] {
            let fault = &fault;
            let run = move || {
                let mut scene = Scene::open(moment, setting);
                fault(&mut scene);
                scene.finish();
            };
            std::thread::Builder::new().name(format!("{moment:?}")).spawn_scoped(threads, run).unwrap();
        }
    });
}

#[test]
fn gdb_is_killed() {
    at_each_moment(Setting::Local, |scene| {
        kill(scene.gdb(), Signal::SIGKILL).unwrap();
        scene.ide().wait_for("gdb has ended");
        scene.process.expect_free();
    });
}

#[test]
fn gdb_stalls() {
    at_each_moment(Setting::Impatient, |scene| {
        // tmux would continue a gdb that got SIGSTOP.
        let deaf =
            "import signal as s, time; s.pthread_sigmask(s.SIG_BLOCK, s.valid_signals()); time.sleep(600)";
        scene.ide().enter(&format!(">python {deaf}")).wait_for("gdb has not answered");
    });
}

#[test]
fn tmux_is_killed() {
    at_each_moment(Setting::Local, |scene| {
        kill(scene.tmux(), Signal::SIGKILL).unwrap();
        scene.ide().wait_for("tmux session is gone");
        scene.process.expect_free();
    });
}

#[test]
fn tmux_stalls() {
    at_each_moment(Setting::Impatient, |scene| {
        kill(scene.tmux(), Signal::SIGSTOP).unwrap();
        // The watchdog may end the session before the last of a call's requests has timed out.
        let is_told = |screen: &str| {
            ["gdb has not answered", "tmux session is gone"].iter().any(|it| screen.contains(it))
        };
        scene.poke().wait_until("word of the stall", is_told);
    });
}

#[test]
fn sshd_is_killed() {
    at_each_moment(Setting::Remote, |scene| {
        kill(scene.sshd(), Signal::SIGKILL).unwrap();
        scene.ide().wait_for("The link dropped").wait_for("Rejoined");
        scene.poke().wait_for("= 42042");
    });
}

#[test]
fn sshd_stalls_and_so_the_link_goes_silent() {
    at_each_moment(Setting::Remote, |scene| {
        let sshd = scene.sshd();
        kill(sshd, Signal::SIGSTOP).unwrap();
        scene.process.expect_free();
        scene.ide().wait_for("The link dropped").wait_for("Rejoined");
        kill(sshd, Signal::SIGKILL).unwrap();
    });
}

#[test]
fn a_gdb_that_is_slow_to_let_go_is_still_there_when_the_link_is_back() {
    require!("gdb", "gcc", "tmux", "sshd");
    let scene = Scene::open(Moment::Stopped, Setting::Remote);
    let slow = "import time; gdb.events.stop.connect(lambda _: time.sleep(3)); print('slow', 6 * 7)";
    scene.ide().enter(&format!(">python {slow}")).wait_for("slow 42").keys("F5").wait_for("RUNNING");
    scene.cable().unplug();
    scene.process.expect_free();
    scene.cable().plug();
    scene.ide().wait_for("Rejoined");
    scene.poke().wait_for("= 42042");
    scene.finish();
}

#[test]
fn the_link_drops_for_good() {
    at_each_moment(Setting::Forsaken, |scene| {
        scene.cable().unplug();
        scene.ide().wait_for("The link dropped").wait_for("gdb has ended");
    });
}

#[test]
fn the_target_reboots() {
    at_each_moment(Setting::Remote, |scene| {
        scene.cable().unplug();
        // gdb goes first: if it saw the others go, it would begin to detach, for which a reboot leaves no time.
        let others = processes(&scene.target_home()).into_iter().map(|(pid, _)| pid);
        std::iter::once(scene.gdb()).chain(others).for_each(|pid| _ = kill(pid, Signal::SIGKILL));
        scene.ide().wait_for("The link dropped");
        scene.cable().plug();
        scene.ide().wait_for("gdb has ended").enter("!echo up-$((6 * 7))").wait_for("up-42");
    });
}

#[test]
fn the_terminal_closes() {
    at_each_moment(Setting::Local, |scene| scene.ide = None);
}

#[test]
fn the_terminal_shrinks_to_10x3() {
    at_each_moment(Setting::Local, |scene| {
        scene.ide().resize((10, 3)).wait_for("small").resize(SIZE).wait_for("walk.c");
        scene.poke().wait_for("= 42042");
    });
}

#[test]
fn the_disk_fills() {
    require!("gdb", "gcc", "tmux", "prlimit");
    for moment in [Moment::Stopped, Moment::InACall] {
        let scene = Scene::open(moment, Setting::Local);
        Ran::of(Command::new("prlimit").args(["--fsize=1", "--pid", &scene.ide().pid()])).expect(0);
        scene.poke().wait_for("The recording has stopped").wait_for("= 42042").quit();
        scene.process.expect_free();
        scene.sandbox.run(&["analyze", "run"]).expect(0).says(&["stops before its run ended"]);
    }
}

#[test]
fn a_second_backtrail_shares_the_target_but_not_the_process() {
    require!("gdb", "gcc", "tmux", "sshd");
    let scene = Scene::open(Moment::Stopped, Setting::Remote);
    let flags = scene.remote.as_ref().unwrap().1.flags();
    let triage = |subject: &[&str]| {
        let args = ["triage"].into_iter().chain(flags.iter().map(String::as_str));
        scene.sandbox.run(&Vec::from_iter(args.chain(subject.iter().copied())))
    };
    triage(&["--", &scene.sandbox.path("walk"), "crash"]).expect(1).says(&["null-dereference"]);
    triage(&["--pid", &scene.process.pid]).expect(2).says(&["already", &scene.process.tracer()]);
    scene.poke().wait_for("= 42042");
    scene.finish();
}

#[test]
fn the_model_server_is_killed_or_stalls() {
    require!("tmux");
    let Some(llama) = Llama::find() else { return };
    let sandbox = Sandbox::new();
    llama.install_in(&sandbox, "timeout_seconds = 25");
    let is_server = |line: &str| line.contains(".gguf") && !line.starts_with("/bin/sh");
    let servers = || processes(&sandbox.path("")).into_iter().filter(|(_, line)| is_server(line));
    let server = || eventually("llama-server", || servers().next().map(|(pid, _)| pid));
    let turns = |count: usize| {
        let ended = || events(&sandbox.path("run")).into_iter().filter(|it| it["type"] == "chat.turn_ended");
        eventually("the turn's end", || ended().nth(count - 1))["outcome"].clone()
    };
    let ide = Terminal::start(&sandbox, &["--no-tools", "--session-dir", "run"], SIZE);
    ide.wait_for("Ask a question").enter("hello");
    assert_eq!(turns(1), "answered");

    let first = server();
    kill(first, Signal::SIGKILL).unwrap();
    let threads = || std::fs::read_dir(format!("/proc/{first}/task")).map_or(0, Iterator::count);
    eventually("the end of all its threads", || (threads() <= 1).then_some(()));
    expect_gone(&first.to_string());
    ide.enter("hello again");
    assert_eq!(turns(2), "answered", "a managed server is started again");

    kill(server(), Signal::SIGSTOP).unwrap();
    ide.enter("are you there?").wait_for("25 s");
    assert_eq!(turns(3), "failed");
    ide.quit();
    drop(ide);
    expect_none_left(&sandbox.path(""));
}
