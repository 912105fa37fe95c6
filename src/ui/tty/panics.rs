//! A panic's message must not be lost on the IDE's screen.
//!
//! One on the IDE's own thread or the main one gives the terminal back at once. Any other ends only its task,
//! so the IDE tells of it and goes on, and the user keeps their debugger.

use std::io::Write;
use std::thread;

use tokio::sync::mpsc;

use super::terminal;

pub struct Panics {
    /// `None` stands for one that is fatal.
    reports: mpsc::UnboundedReceiver<Option<String>>,
    told: Vec<String>,
}

impl Panics {
    pub fn watch() -> Self {
        let (sender, reports) = mpsc::unbounded_channel();

        let (ide, report) = (thread::current().id(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            let is_fatal = thread::current().id() == ide || thread::current().name() == Some("main");
            if sender.send((!is_fatal).then(|| panic.to_string())).is_err() || is_fatal {
                terminal::restore();
                report(panic);
            }
        }));
        Self { reports, told: Vec::new() }
    }

    /// What to tell the user, or `None` when the IDE must end.
    pub async fn next(&mut self) -> Option<String> {
        let report = self.reports.recv().await??;
        let message = format!("This is a bug in backtrail: a task {}", report.replace('\n', " "));
        self.told.push(message.clone());
        Some(message)
    }
}

impl Drop for Panics {
    fn drop(&mut self) {
        for message in &self.told {
            let _ = writeln!(std::io::stderr(), "{message}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::{Read, Write};
    use std::process::Command;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, Mutex};

    use nix::sys::termios::tcgetattr;

    use crate::parts::eventually;
    use crate::protocol::command::Interrupt;
    use crate::state::Host;
    use crate::ui::testing::look;

    const IN_CHILD: &str = "BACKTRAIL_TEST_PANIC_CHILD";

    /// The first Esc makes a task panic, and the second one the IDE's thread.
    struct Fragile(AtomicBool);

    impl Host for Fragile {
        fn interrupt(&self, _: Interrupt) {
            assert!(!self.0.swap(true, Ordering::SeqCst), "fatal-fault");
            std::thread::spawn(|| panic!("lesser-fault"));
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_task_may_panic_and_the_ides_own_panic_restores_the_terminal() {
        if std::env::var_os(IN_CHILD).is_some() {
            let host = Arc::new(Fragile(AtomicBool::new(false)));
            return assert!(
                crate::ui::run(look(), Default::default(), host, Default::default()).await.is_err()
            );
        }
        let pty = nix::pty::openpty(None, None).unwrap();
        let (before, tty) = (tcgetattr(&pty.slave).unwrap(), || pty.slave.try_clone().unwrap());
        let mut child = Command::new("setsid");
        child.arg("--wait").arg(std::env::current_exe().unwrap()).args(["a_task_may_panic", "--nocapture"]);
        child.env(IN_CHILD, "1").env("TERM", "xterm").stdin(tty()).stdout(tty()).stderr(tty());
        let mut child = child.spawn().unwrap();

        let (mut keys, output) = (File::from(pty.master), Arc::new(Mutex::new(Vec::new())));
        let (mut screen, sink) = (keys.try_clone().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut chunk) {
                sink.lock().unwrap().extend(&chunk[..length]);
            }
        });
        let find =
            |text: &str| eventually(text, || memchr::memmem::find(&output.lock().unwrap(), text.as_bytes()));
        for shown in ["IDLE", "lesser-fault"] {
            find(shown);
            keys.write_all(b"\x1b").unwrap();
        }
        assert!(find("lesser-fault") < find("\x1b[?1049l") && find("\x1b[?1049l") < find("fatal-fault"));
        assert!(child.wait().unwrap().success());
        assert_eq!(tcgetattr(&pty.slave).unwrap().local_flags, before.local_flags);
    }
}
