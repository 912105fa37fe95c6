//! Requests that set the program running. Send them with `Debugger::resume_with`.

use super::request::{Command, Console, request};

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

impl Exec {
    /// The console's command for it.
    pub fn name(self) -> &'static str {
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
    Self::StartAtFirstInstruction => Console("starti &".into()).as_typed().command(),
    Self::NextInstruction => Command::new("-exec-next-instruction"),
    Self::StepInstruction => Command::new("-exec-step-instruction"),
    _ => match it.name().strip_prefix("reverse-") {
        Some(forward) => Command::new(&format!("-exec-{forward}")).word("--reverse"),
        None => Command::new(&format!("-exec-{}", it.name())),
    },
});
