//! Requests that set the program running, stop it, or take hold of it.

use super::request::{Command, Console, Request, With, request};

/// An `Exec`, with or without options. Send it with `Debugger::exec`.
pub trait Motion: Request<Reply = ()> {
    /// The console's command for it.
    fn name(&self) -> &'static str;
}

impl<M: Motion> Motion for With<M> {
    fn name(&self) -> &'static str {
        self.0.name()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exec {
    Run,
    /// To `main`.
    Start,
    /// To the first instruction, which is the loader's.
    StartAtFirstInstruction,
    Continue,
    Next,
    Step,
    Finish,
    NextInstruction,
    StepInstruction,
    ReverseContinue,
    ReverseNext,
    ReverseStep,
    ReverseFinish,
}

impl Motion for Exec {
    fn name(&self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Start => "start",
            Self::StartAtFirstInstruction => "starti",
            Self::Continue => "continue",
            Self::Next => "next",
            Self::Step => "step",
            Self::Finish => "finish",
            Self::NextInstruction => "nexti",
            Self::StepInstruction => "stepi",
            Self::ReverseContinue => "reverse-continue",
            Self::ReverseNext => "reverse-next",
            Self::ReverseStep => "reverse-step",
            Self::ReverseFinish => "reverse-finish",
        }
    }
}

request!(Exec, |it| match it {
    Self::Start => Command::new("-exec-run").word("--start"),
    Self::StartAtFirstInstruction => Console("starti &".into()).with_users_styles().command(),
    Self::NextInstruction => Command::new("-exec-next-instruction"),
    Self::StepInstruction => Command::new("-exec-step-instruction"),
    _ => match it.name().strip_prefix("reverse-") {
        Some(forward) => Command::new(&format!("-exec-{forward}")).word("--reverse"),
        None => Command::new(&format!("-exec-{}", it.name())),
    },
});

/// Its reply comes before the stop.
pub struct Interrupt;

request!(Interrupt, |_| Command::new("-exec-interrupt"));

/// Its reply comes before the stop.
pub struct Attach(pub u32);

request!(Attach, |it| Command::new("-target-attach").word(it.0));

pub struct Detach;

request!(Detach, |_| Command::new("-target-detach"));

pub struct Quit;

request!(Quit, |_| Command::new("-gdb-exit"));
