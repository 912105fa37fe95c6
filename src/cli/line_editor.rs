//! Reads the lines of `repl`, with history and completion. It blocks, so it has a thread of its own.

use std::sync::{Arc, mpsc};

use anyhow::Result;
use nix::sys::termios::{self, SetArg, Termios};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::app::App;
use crate::protocol::input;

type Answer = oneshot::Sender<rustyline::Result<Option<String>>>;

pub struct LineEditor {
    requests: mpsc::Sender<Answer>,
    /// To put back when a signal ends the run in mid-line.
    terminal: Option<Termios>,
}

impl LineEditor {
    pub fn start(app: Arc<App>) -> Result<Self> {
        let terminal = termios::tcgetattr(std::io::stdin()).ok();
        let history = terminal.is_some().then(|| app.services().settings.dirs.state.join("repl-history"));
        let mut editor: Editor<Completions, FileHistory> =
            Editor::with_config(Config::builder().completion_type(CompletionType::List).build())?;
        editor.set_helper(Some(Completions { app: app.clone(), runtime: Handle::current() }));
        // History is a convenience, so its failures pass in silence.
        if let Some(path) = &history {
            let _ = std::fs::create_dir_all(&app.services().settings.dirs.state);
            let _ = editor.load_history(path);
        }
        let (requests, inbox) = mpsc::channel::<Answer>();
        std::thread::Builder::new().name("line editor".into()).spawn(move || {
            for answer in inbox {
                let line = match editor.readline(if history.is_some() { "backtrail> " } else { "" }) {
                    Ok(line) => Ok(Some(line)),
                    Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
                    Err(ReadlineError::Eof) => Ok(None),
                    Err(error) => Err(error),
                };
                if let (Ok(Some(line)), Some(path)) = (&line, &history) {
                    let _ = editor.add_history_entry(app.bus.secrets().conceal_typed(line));
                    let _ = editor.append_history(path);
                }
                let _ = answer.send(line);
            }
        })?;
        Ok(Self { requests, terminal })
    }

    /// `None` at the end of the input.
    pub async fn read(&mut self) -> Result<Option<String>> {
        let (answer, line) = oneshot::channel();
        self.requests.send(answer)?;
        Ok(line.await??)
    }
}

impl Drop for LineEditor {
    fn drop(&mut self) {
        if let Some(terminal) = &self.terminal {
            let _ = termios::tcsetattr(std::io::stdin(), SetArg::TCSANOW, terminal);
        }
    }
}

struct Completions {
    app: Arc<App>,
    runtime: Handle,
}

impl Completer for Completions {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let line = &line[..cursor];
        if let Some((head, request)) = input::completion_request(line) {
            return Ok((head.len(), self.runtime.block_on(self.app.complete(request))));
        }
        let tools: Vec<_> = self.app.registry.catalog.specs().cloned().collect();
        Ok((0, input::complete_slash(line, &tools).into_iter().map(|candidate| candidate.line).collect()))
    }
}

impl rustyline::Helper for Completions {}
impl rustyline::highlight::Highlighter for Completions {}
impl rustyline::validate::Validator for Completions {}
impl rustyline::hint::Hinter for Completions {
    type Hint = String;
}
