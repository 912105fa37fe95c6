//! The events of a run as plain text on stderr, for the commands that open no screen.

use std::io::{IsTerminal, Write};

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::bus::Bus;
use crate::protocol::chat::ChatEvent;
use crate::protocol::event::{Actor, Body, Event};
use crate::protocol::run::{Level, RunEvent};
use crate::protocol::tool::ToolEvent;
use crate::text::{head_and_tail, printable};

const RESULT_BYTES: usize = 1200;
const CALL_CHARS: usize = 200;

/// What is printed beside notices and progress.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    /// The model's reasoning, and the calls that it and the harness make.
    pub work: bool,
    /// The facts and the model's words as they come, on stdout.
    pub words: bool,
}

pub struct Printer {
    bus: Bus,
    catch_up: UnboundedSender<oneshot::Sender<String>>,
    task: JoinHandle<String>,
}

impl Printer {
    pub(super) fn start(bus: &Bus, detail: Detail) -> Self {
        let mut events =
            bus.subscribe(|event| !matches!(event.body, Body::Wire(_) | Body::Debug(_) | Body::Lab(_)));
        let (catch_up, mut waiters) = unbounded_channel::<oneshot::Sender<String>>();
        let mut output = Output { detail, rewrites: std::io::stderr().is_terminal(), ..Output::default() };
        let print_all = async move {
            loop {
                tokio::select! {
                    biased;
                    event = events.recv() => match event {
                        Some(event) => output.print(&event),
                        None => return output.settle(),
                    },
                    Some(waiter) = waiters.recv() => drop(waiter.send(output.settle())),
                }
            }
        };
        // A write to a stalled pipe blocks, so the printing gets a thread.
        let task = tokio::task::spawn_blocking(|| futures::executor::block_on(print_all));
        Self { bus: bus.clone(), catch_up, task }
    }

    /// Waits until all so far is printed. Gives the words of the last reply, if they were among it.
    pub async fn catch_up(&self) -> String {
        self.bus.flush().await;
        let (waiter, words) = oneshot::channel();
        let _ = self.catch_up.send(waiter);
        words.await.unwrap_or_default()
    }

    /// The same, once the bus is closed.
    pub async fn finish(self) -> String {
        self.task.await.unwrap_or_default()
    }
}

/// What the unfinished line of the terminal holds.
#[derive(Clone, Copy, Default, PartialEq)]
enum Line {
    #[default]
    Fresh,
    Progress,
    Reasoning,
    Words,
}

#[derive(Default)]
struct Output {
    detail: Detail,
    /// On a terminal, progress rewrites one line. In a log it gets a line for each tenth.
    rewrites: bool,
    line: Line,
    logged_progress: (String, u64),
    last_words: String,
    last_call: String,
}

impl Output {
    fn print(&mut self, event: &Event) {
        let work = self.detail.work && event.origin.actor != Actor::User;
        match &event.body {
            Body::Run(RunEvent::Notice { level, text }) => self.say(&match level {
                Level::Info => text.clone(),
                Level::Warning => format!("warning: {text}"),
                Level::Error => format!("error: {text}"),
            }),
            Body::Run(RunEvent::Progress { task, detail, done, total }) => {
                let percent =
                    done.zip(*total).and_then(|(done, total)| done.saturating_mul(100).checked_div(total));
                self.progress(task, detail, percent);
            }
            Body::Run(RunEvent::ProgressEnded { .. }) if self.line == Line::Progress => {
                self.begin(Line::Fresh)
            }
            Body::Run(RunEvent::PromptOpened { .. }) | Body::Chat(ChatEvent::TurnEnded { .. }) => {
                self.begin(Line::Fresh);
            }
            Body::Run(RunEvent::Model { name, url, .. }) if work => {
                self.say(&format!("Model: {name} at {url}"))
            }
            Body::Chat(ChatEvent::Facts { text }) if work => self.state(text),
            Body::Chat(ChatEvent::Flagged { text }) => self.say(&format!("warning: {text}")),
            Body::Chat(ChatEvent::Request) => {
                if self.line == Line::Words {
                    self.begin(Line::Fresh);
                    super::stdout::write("\n");
                }
                self.last_words.clear();
            }
            Body::Chat(ChatEvent::Reasoning { text }) if work => {
                self.begin(Line::Reasoning);
                to_stderr(&printable(text));
            }
            Body::Chat(ChatEvent::Answer { text }) if self.detail.words => {
                self.begin(Line::Words);
                self.last_words += text;
                super::stdout::write(&printable(text));
            }
            Body::Tool(ToolEvent::Called { name, arguments }) if work => {
                self.last_call.clone_from(name);
                self.say(&format!("→ {name} {arguments}").chars().take(CALL_CHARS).collect::<String>());
            }
            Body::Tool(ToolEvent::Finished(result)) if work && result.ok && self.last_call == "triage" => {
                self.state(&result.text);
            }
            Body::Tool(ToolEvent::Finished(result)) if work => {
                let text = head_and_tail(result.text.trim_end(), RESULT_BYTES).replace('\n', "\n  ");
                self.say(&format!("  {}{text}", if result.ok { "" } else { "failed: " }));
            }
            _ => {}
        }
    }

    fn settle(&mut self) -> String {
        self.begin(Line::Fresh);
        std::mem::take(&mut self.last_words)
    }

    fn progress(&mut self, task: &str, detail: &str, percent: Option<u64>) {
        let text = match percent {
            Some(percent) => format!("{task}: {percent:>3}% {} {detail}", bar(percent)),
            None => format!("{task}… {detail}"),
        };
        if self.rewrites {
            self.begin(Line::Progress);
            // With wrapping off, a long line cannot spill over and be left behind.
            to_stderr(&format!("\r\x1b[?7l{}\x1b[K\x1b[?7h", printable(&text).replace('\n', " ")));
            return;
        }
        let step = (task.to_owned(), percent.unwrap_or(0) / 10);
        if self.logged_progress != step {
            self.logged_progress = step;
            self.say(text.trim_end());
        }
    }

    /// Prints facts whole, and where the words go.
    fn state(&mut self, facts: &str) {
        if !self.detail.words {
            return self.say(facts.trim_end());
        }
        self.begin(Line::Fresh);
        super::stdout::write(&format!("{}\n", printable(facts.trim_end())));
    }

    fn say(&mut self, text: &str) {
        self.begin(Line::Fresh);
        to_stderr(&format!("{}\n", printable(text)));
    }

    fn begin(&mut self, line: Line) {
        match std::mem::replace(&mut self.line, line) {
            old if old == line => {}
            Line::Fresh => {}
            Line::Progress => to_stderr("\r\x1b[K"),
            Line::Reasoning => to_stderr("\n"),
            Line::Words => super::stdout::write("\n"),
        }
    }
}

fn bar(percent: u64) -> String {
    (0..20).map(|cell| if cell < percent / 5 { '█' } else { '░' }).collect()
}

fn to_stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
