//! Drives the real binary in a tmux server of its own.

use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::parts::{PATIENCE, eventually};
use super::run::{BINARY, Sandbox};

pub struct Terminal {
    dir: TempDir,
}

impl Terminal {
    /// Runs `backtrail ARGS…` at a size of columns and rows.
    pub fn start(sandbox: &Sandbox, args: &[&str], size: (u16, u16)) -> Self {
        Self::start_with(sandbox, &[], args, size)
    }

    pub fn start_with(
        sandbox: &Sandbox,
        variables: &[(&str, &str)],
        args: &[&str],
        size: (u16, u16),
    ) -> Self {
        Self::launch(sandbox, variables, "", args, size)
    }

    /// `redirection` is for bash, such as `<input`.
    pub fn start_redirected(sandbox: &Sandbox, redirection: &str, args: &[&str], size: (u16, u16)) -> Self {
        Self::launch(sandbox, &[], redirection, args, size)
    }

    fn launch(
        sandbox: &Sandbox,
        variables: &[(&str, &str)],
        redirection: &str,
        args: &[&str],
        size: (u16, u16),
    ) -> Self {
        let terminal = Self { dir: tempfile::tempdir().unwrap() };
        // The shell has job control, and brings a suspended job back when it reads a line.
        let script = r#"set -m; d=$1; shift; stty -g >"$d/before"
            sh -c 'echo $$ >"$0/pid"; exec "$@"' "$d" "$@" REDIRECTION; status=$?
            if [ $status = 148 ]; then echo suspended; read -r _; fg; status=$?; fi
            stty -g >"$d/after"; echo $status >"$d/status"; read -r _"#;
        let script = &script.replace("REDIRECTION", redirection);
        let mut tmux = terminal.command();
        tmux.env_clear().envs(sandbox.variables()).envs(variables.iter().copied()).current_dir(sandbox.dir());
        tmux.args(["-f", "/dev/null", "set", "-g", "default-terminal", "tmux-256color", ";"]);
        tmux.args(["set", "-g", "status", "off", ";", "new-session", "-d"]);
        tmux.args(["-x", &size.0.to_string(), "-y", &size.1.to_string(), "bash", "-c", script, "bash"]);
        let started = tmux.arg(terminal.dir.path()).arg(BINARY).args(args.iter().map(|arg| literal(arg)));
        let started = started.output().unwrap();
        assert!(started.status.success(), "tmux: {}", String::from_utf8_lossy(&started.stderr));
        terminal
    }

    fn command(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.arg("-u").arg("-S").arg(self.dir.path().join("socket"));
        tmux
    }

    /// Runs a tmux command, and returns what it printed.
    pub fn tmux(&self, args: &[&str]) -> String {
        String::from_utf8_lossy(&self.command().args(args).output().unwrap().stdout).into_owned()
    }

    /// In tmux's names, such as `C-g z Enter F10 M-2`. Wait for the effect of `Escape` before the next key,
    /// or the two are read as one.
    pub fn keys(&self, keys: &str) -> &Self {
        self.tmux(&["send-keys", "--"].into_iter().chain(keys.split_whitespace()).collect::<Vec<_>>());
        self
    }

    pub fn type_text(&self, text: &str) -> &Self {
        self.tmux(&["send-keys", "-l", "--", &literal(text)]);
        self
    }

    /// Types a line, then Enter.
    pub fn enter(&self, line: &str) -> &Self {
        self.type_text(line).keys("Enter")
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.tmux(&[
            "set-buffer",
            "-b",
            "paste",
            "--",
            &literal(text),
            ";",
            "paste-buffer",
            "-p",
            "-d",
            "-b",
            "paste",
        ]);
        self
    }

    /// Waits for a prompt, and picks the choice of that key.
    #[track_caller]
    pub fn answer(&self, key: char) -> &Self {
        self.wait_for("Your answer is needed").keys(&format!("C-g {key}"))
    }

    /// Clicks where `text` shows. Nothing to its left may be a wide character.
    #[track_caller]
    pub fn click(&self, text: &str) -> &Self {
        let screen = self.wait_until(text, |screen| screen.contains(text));
        let place =
            |(row, line): (usize, &str)| Some((line[..line.find(text)?].chars().count() + 1, row + 1));
        let (x, y) = screen.lines().enumerate().find_map(place).unwrap();
        self.type_text(&format!("\x1b[<0;{x};{y}M\x1b[<0;{x};{y}m"))
    }

    pub fn resize(&self, (cols, rows): (u16, u16)) -> &Self {
        self.tmux(&["resize-window", "-x", &cols.to_string(), "-y", &rows.to_string()]);
        self
    }

    /// In the form that `replay --screen` prints.
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"]).lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    /// Returns the first screen that passes.
    #[track_caller]
    pub fn wait_until(&self, what: &str, passes: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let has_ended = self.file("status").is_some();
            let screen = self.screen();
            if passes(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "gave up waiting for {what}:\n{screen}");
            std::thread::sleep(Duration::from_millis(if has_ended { 500 } else { 25 }));
            assert!(!has_ended || passes(&self.screen()), "it ended without {what}:\n{screen}");
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        self.wait_until(&format!("{text:?}"), |screen| screen.contains(text));
        self
    }

    #[track_caller]
    pub fn wait_gone(&self, text: &str) -> &Self {
        self.wait_until(&format!("the end of {text:?}"), |screen| !screen.contains(text));
        self
    }

    fn file(&self, name: &str) -> Option<String> {
        let text = std::fs::read_to_string(self.dir.path().join(name)).ok()?;
        text.strip_suffix('\n').map(Into::into)
    }

    pub fn pid(&self) -> String {
        eventually("backtrail to start", || self.file("pid"))
    }

    /// Sends backtrail a signal, such as `TERM`.
    pub fn signal(&self, name: &str) -> &Self {
        Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.pid()]).output().unwrap();
        self
    }

    /// Whether the terminal has its own screen, cursor and mouse back.
    pub fn is_plain(&self) -> bool {
        self.tmux(&["display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}#{wrap_flag}"])
            == "0011\n"
    }

    /// Waits for the exit status, and checks that the terminal was restored.
    #[track_caller]
    pub fn wait_for_exit(&self) -> i32 {
        let status = eventually("backtrail to end", || self.file("status"));
        assert_eq!(self.file("after"), self.file("before"), "the terminal's modes have changed");
        eventually("the terminal to be restored", || self.is_plain().then_some(()));
        status.parse().unwrap()
    }

    #[track_caller]
    pub fn quit(&self) {
        assert_eq!(self.keys("C-q").wait_for_exit(), 0, "{}", self.screen());
    }
}

/// tmux takes a word that ends in `;` for the end of a command.
fn literal(word: &str) -> String {
    word.strip_suffix(';').map_or_else(|| word.into(), |start| format!("{start}\\;"))
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
