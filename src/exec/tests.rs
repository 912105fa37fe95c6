//! What holds on every target: this machine, OpenSSH, and busybox with dropbear.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::testing::{Rig, settings_for, until};
use super::*;
use crate::bus::Cancelled;
use crate::config::Settings;
use crate::machines::{self, PASSWORD};
use crate::parts::require;
use crate::protocol::event::Body;
use crate::protocol::prompt::Reply;
use crate::protocol::wire::{Status, WireEvent};
use crate::sshd::Sshd;

const AWKWARD: &str = "-a 'b' \"c\" $(d) `e` \\n * é\n\ttwo=2\n";

macro_rules! on_every_target {
    ($($check:ident),*) => {$(
        mod $check {
            use super::*;

            #[tokio::test]
            async fn locally() {
                $check(&Rig::new(Settings::default())).await;
            }

            #[tokio::test]
            async fn over_openssh() {
                require!("sshd");
                $check(&Rig::over(&Sshd::start())).await;
            }

            #[tokio::test]
            async fn on_a_board() {
                let Some(board) = machines::board() else { return };
                $check(&Rig::over(&board)).await;
            }
        }
    )*};
}

on_every_target!(commands, kills, files, floods, processes);

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

async fn commands(rig: &Rig) {
    let output = rig.run(Command::shell(r"printf 'a\0\1'; echo b >&2; exit 3")).await;
    assert_eq!(
        (output.status, output.stdout, output.stderr),
        (Status::Exited(3), b"a\0\x01".into(), b"b\n".into())
    );
    assert_eq!(rig.run(Command::program(["printf", "%s", AWKWARD])).await.stdout, AWKWARD.as_bytes());

    let start = rig.sh("pwd").await;
    rig.sh("cd /proc; export LEFT=1; umask 777").await;
    assert_eq!(rig.sh("pwd; echo \"[$LEFT]\"; cat").await, format!("{start}[]\n"));
    assert!(!rig.run(Command::shell("echo 'never closed")).await.success());
    assert_eq!(rig.run(Command::shell("kill -SEGV $$")).await.status.to_string(), "exit 139 (SIGSEGV)");
    let lost = rig.run(Command::shell("echo ran").cwd("/no/such")).await.checked().unwrap_err();
    assert!(lost.to_string().starts_with("Cannot enter the folder /no/such."), "{lost}");

    rig.target.set_env("ODD", AWKWARD).unwrap();
    assert_eq!(rig.sh(r#"printf %s "$ODD""#).await, AWKWARD);
    let unread = rig
        .run(Command::program(["true"]).stdin(format!("touch {}\n", rig.path("ran")).repeat(50_000)))
        .await;
    assert!(unread.success() && !rig.dir.join("ran").exists());

    // What a command leaves running neither holds it up nor speaks in a later command's output.
    let pid = rig
        .sh("(trap '' PIPE; sleep 0.3; for _ in $(seq 400); do echo noise; sleep 0.05; done) 2>&- & echo $!")
        .await;
    assert_eq!(rig.sh("sleep 0.6; echo clean").await, "clean\n");
    rig.sh(&format!("kill {}", pid.lines().next().unwrap())).await;

    let many = (0..25).map(async |n| assert_eq!(rig.sh(&format!("echo {n}")).await, format!("{n}\n")));
    futures::future::join_all(many).await;

    // Each waits for the last, which therefore must not wait for them.
    let gate = rig.path("gate");
    std::fs::write(&gate, "").unwrap();
    let (wait, release) = (format!("while [ -e {gate} ]; do sleep 0.2; done"), format!("rm {gate}"));
    futures::future::join_all([&wait; 5].into_iter().chain([&release]).map(|script| rig.sh(script))).await;
}

async fn kills(rig: &Rig) {
    let daemon = rig.sh("sleep 300 >/dev/null 2>&1 & echo $!").await;
    let file = rig.path("pids");
    let stubborn = format!("trap '' TERM; sleep 300 & a=$!; setsid sleep 300 & echo $$ $a $! >{file}; wait");
    let scope = rig.scope.child();
    let (outcome, pids) = tokio::join!(rig.target.run(Command::shell(stubborn), &scope), async {
        let pids =
            until("the pids", || std::fs::read_to_string(&file).ok().filter(|it| it.ends_with('\n'))).await;
        scope.cancel.cancel();
        pids
    });
    assert!(outcome.unwrap_err().is::<Cancelled>());
    until("the tree to end", || (!pids.split_whitespace().any(is_alive)).then_some(())).await;

    let slow = rig.run(Command::shell("echo $$; exec sleep 300").timeout(Duration::from_millis(500))).await;
    assert_eq!(slow.status, Status::TimedOut);
    assert!(slow.stdout.is_empty() || !is_alive(slow.stdout_text().trim()));
    assert!(is_alive(daemon.trim()), "an earlier command's daemon is no part of the tree");
    rig.sh(&format!("kill {daemon}")).await;
}

async fn files(rig: &Rig) {
    let (path, link) = (rig.path(AWKWARD), rig.path("link"));
    let content: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    rig.target.write_file(&path, "old".into(), WriteOptions::default(), &rig.scope).await.unwrap();
    let is_root = std::os::unix::fs::chown(&path, Some(1234), Some(4321)).is_ok();
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o4751)).unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let before = std::fs::metadata(&path).unwrap();
    rig.target.write_file(&link, content.clone(), WriteOptions::default(), &rig.scope).await.unwrap();
    let after = std::fs::metadata(&path).unwrap();
    assert_eq!((after.mode(), after.uid(), after.gid()), (before.mode(), before.uid(), before.gid()));
    assert!(after.ino() != before.ino() && rig.dir.join("link").is_symlink(), "root: {is_root}");
    assert!(rig.target.read_file(&path, 4 << 20, &rig.scope).await.unwrap() == content);
    assert_eq!(rig.target.read_file(&path, 3, &rig.scope).await.unwrap(), [0, 1, 2]);

    let append = WriteOptions { append: true, ..WriteOptions::default() };
    assert_eq!(
        rig.target.write_file(&rig.path("log"), "line".into(), append, &rig.scope).await.unwrap(),
        Written::InPlace
    );

    let cut_short = Command::writing(&path, 10, WriteOptions::default()).unwrap().stdin("12345");
    assert!(rig.run(cut_short).await.stderr_text().contains("is unchanged"));
    assert!(std::fs::read(&path).unwrap() == content);
    assert!(
        std::fs::read_dir(&rig.dir).unwrap().all(|it| !it
            .unwrap()
            .path()
            .to_str()
            .unwrap()
            .contains(".backtrail"))
    );

    for (path, complaint) in
        [("/no/such", "No such file"), ("/proc", "is a folder"), ("/dev/zero", "is a device")]
    {
        let error = rig.target.read_file(path, 9, &rig.scope).await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert!(rig.target.which("sh", &rig.scope).await.unwrap().unwrap().ends_with("/sh"));
    assert_eq!(rig.target.which("cd; true", &rig.scope).await.unwrap(), None);
}

async fn floods(rig: &Rig) {
    let output =
        rig.run(Command::shell("echo first; yes | head -c 4000000; echo last").max_output(100)).await;
    let text = output.stdout_text();
    assert!(output.truncated && text.starts_with("first\n") && text.ends_with("y\nlast\n"));
    assert!(text.contains("[… 3999911 bytes left out …]"), "{text}");
    assert_eq!(rig.test.bus.blobs().read(&output.blob.unwrap()).unwrap().len(), 4_000_011);
    let (mut shown, mut skipped) = (Vec::new(), 0);
    for event in rig.test.events().await {
        match event.body {
            Body::Wire(WireEvent::Output { data, .. }) => shown.extend(data.0),
            Body::Wire(WireEvent::Cut { skipped: count, .. }) => skipped += count,
            _ => {}
        }
    }
    assert!(skipped > 0 && shown.ends_with(b"last\n"));
    assert_eq!(shown.len() as u64 + skipped, 4_000_011);
}

async fn processes(rig: &Rig) {
    let mut cat = rig.target.spawn(Command::shell("echo oops >&2; exec cat"), &rig.scope).await.unwrap();
    cat.stdin.write_all(b"\x01").await.unwrap();
    assert_eq!(cat.stdout.read_u8().await.unwrap(), 1);
    cat.control.signal("TERM").await.unwrap();
    assert_eq!(
        (cat.control.wait().await, cat.control.stderr_tail()),
        (Status::Killed("SIGTERM".into()), "oops\n".into())
    );

    // Nobody reads it, yet other commands run, it is held back, and no byte is lost.
    let size = 40_000_000;
    let flood = Command::program(["head", "-c", &size.to_string(), "/dev/zero"]);
    let mut flood = rig.target.spawn(flood, &rig.scope).await.unwrap();
    let stat = format!("/proc/{}/stat", flood.control.pid());
    let held = if rig.target.is_local() { ") S " } else { ") T " };
    until("the pause", || std::fs::read_to_string(&stat).unwrap().contains(held).then_some(())).await;
    assert_eq!(rig.sh("echo alive").await, "alive\n");
    assert_eq!(tokio::io::copy(&mut flood.stdout, &mut tokio::io::sink()).await.unwrap(), size);
    assert_eq!(flood.control.wait().await, Status::Exited(0));
}

#[tokio::test]
async fn channels_open_on_dropbear_while_others_close() {
    let Some(board) = machines::board() else { return };
    let (cable, script) = (board.cable(), r#"read -r line; echo "got $line"; echo >>"$1""#);
    // On a slow link, the request for a command crosses dropbear's close of its channel.
    cable.lag(Duration::from_millis(10));
    let rig = Rig::new(settings_for(&board, &cable.target(), ""));
    let on_terminal = async {
        for _ in 0..10 {
            let command = Command::script(script, &["runs"]).pty();
            let (mut process, mut shown) =
                (rig.target.spawn(command, &rig.scope).await.unwrap(), String::new());
            process.stdin.write_all(b"x\n").await.unwrap();
            process.stdout.read_to_string(&mut shown).await.unwrap();
            assert_eq!(shown, "x\r\ngot x\r\n", "{}", board.log());
        }
    };
    let echo = async |_| {
        let echoed = rig.run(Command::program(["cat"]).stdin("x")).await;
        assert_eq!((echoed.status, echoed.stdout), (Status::Exited(0), b"x".into()), "{}", board.log());
    };
    tokio::join!(on_terminal, futures::future::join_all((0..100).map(echo)));
    assert_eq!(rig.sh("cat runs").await, "\n".repeat(10));
    assert_eq!(board.log().matches("auth succeeded").count(), 1, "{}", board.log());
}

#[tokio::test]
async fn sudo_works_with_and_without_a_password_and_never_shows_it() {
    let Some(server) = machines::with_accounts("") else { return };
    let rig_of = |user| Rig::new(settings_for(&server, &format!("{user}@127.0.0.1:{}", server.port), ""));
    let probe =
        || Command::shell(r#"id -u; pwd; printf %s "$ODD"; cat"#).cwd("/proc").sudo(true).stdin("data");
    let (ann, bob, eve) = (rig_of("ann"), rig_of("bob"), rig_of("eve"));
    let refusal = async |rig: &Rig| rig.target.run(probe(), &rig.scope).await.unwrap_err().to_string();
    assert!(refusal(&ann).await.contains("BACKTRAIL_SUDO_PASSWORD"));
    ann.person.will(["wrong", PASSWORD].map(|text| Reply::Typed(text.into())));
    for rig in [&ann, &bob] {
        rig.target.set_env("ODD", AWKWARD).unwrap();
        assert_eq!(
            rig.run(probe()).await.checked().unwrap().stdout_text(),
            format!("0\n/proc\n{AWKWARD}data")
        );
        let listed = rig.run(Command::shell("cat /proc/$PPID/cmdline /proc/$PPID/environ").sudo(true)).await;
        assert!(listed.stdout_text().contains("sudo") && !listed.stdout_text().contains("sesame"));
        let slow = Command::shell("echo $$; exec sleep 300").sudo(true).timeout(Duration::from_secs(1));
        let slow = rig.run(slow).await;
        assert!(
            slow.status == Status::TimedOut
                && (slow.stdout.is_empty() || !is_alive(slow.stdout_text().trim()))
        );
        assert!(!rig.recording().await.contains("sesame"));
    }
    assert_eq!((ann.person.asked().len(), bob.person.asked().len()), (3, 0));
    eve.person.will([Reply::Typed(PASSWORD.into())]);
    assert!(refusal(&eve).await.contains("not in the sudoers"));

    // A rename would make bob the owner.
    let path = bob.path("shared");
    std::fs::write(&path, "old").unwrap();
    let write =
        async || bob.target.write_file(&path, b"new".into(), WriteOptions::default(), &bob.scope).await;
    assert!(write().await.unwrap_err().to_string().contains("Use sudo"));
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(write().await.unwrap(), Written::InPlace);
    assert_eq!((std::fs::read(&path).unwrap(), std::fs::metadata(&path).unwrap().uid()), (b"new".into(), 0));
}
