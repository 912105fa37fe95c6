//! What is noted while a program runs, because it would be lost by its end: panics, throws, handled faults and
//! where it exits.

use anyhow::{Result, bail};

use super::debuggee::Debuggee;
use super::symptom::{Ending, Failure, Health, Note, Symptom};
use super::{abort, post_mortem, sanitizer};
use crate::gdb::mi::Exit;
use crate::program::last_words::{self, Panic};
use crate::protocol::triage::Kind;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::scene::Scene;

pub const PANIC_FUNCTION: &str = "std::panicking::rust_panic";
/// What a thread says when it panics only because another has.
const ECHOES: [&str; 5] = ["Any { .. }", "Poison", "RecvError", "SendError", "scoped thread panicked"];

#[derive(Default)]
pub struct Notes {
    /// Each with the name of its thread.
    pub panics: Vec<(Scene, String)>,
    pub thrown: Option<Scene>,
    pub exiting: Option<Scene>,
    pub signalled: Option<Scene>,
    /// A fault that went to the program's handler.
    pub handled: Option<Failure>,
}

impl Notes {
    /// An exception that ends the program may have been thrown elsewhere first.
    pub async fn add_throw(&self, failure: &mut Failure) -> Result<()> {
        let is_exception = matches!(failure.kind(), Kind::UncaughtException | Kind::OutOfMemory);
        let Some((scene, own)) =
            self.thrown.as_ref().filter(|_| is_exception).and_then(|it| Some((it, it.own()?)))
        else {
            return Ok(());
        };
        let site = scene.site(own).await?;
        match &failure.location {
            None => (failure.location, failure.stack, failure.lead) = (Some(site), scene.stack(), None),
            Some(location) if *location != site => {
                failure.evidence.push(Evidence::observed(Claim::Thrown, site));
                failure.lead = None;
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// The panic that the others followed from.
    async fn panicked(&self, output: &str) -> Result<Option<Failure>> {
        let Some((last, _)) = self.panics.last() else { return Ok(None) };
        let mut messages = last_words::panics(output);
        while messages.len() > 1
            && messages.pop_if(|it| ECHOES.iter().any(|echo| it.message.contains(echo))).is_some()
        {}
        let message = messages.pop();
        let fit = |(scene, thread): &&(Scene, String), it: &Panic| {
            // The kernel keeps only the start of a thread's name.
            (
                scene.frames.iter().any(|frame| frame.line == it.site.line),
                !thread.is_empty() && it.thread.starts_with(thread),
            )
        };
        let scene = message
            .as_ref()
            .and_then(|it| self.panics.iter().max_by_key(|panic| fit(panic, it)))
            .map_or(last, |it| &it.0);
        let mut failure = abort::panicked(scene, message).await?;
        if let Some(own) =
            last.own().filter(|_| output.lines().any(|line| ECHOES.iter().any(|echo| line.contains(echo))))
        {
            let site = last.site(own).await?;
            failure.evidence.extend(
                (failure.location.as_ref() != Some(&site))
                    .then(|| Evidence::observed(Claim::Propagated, site)),
            );
        }
        Ok(Some(failure))
    }

    /// A program that hangs may have reported a fault before.
    pub async fn before_hang(&self, debuggee: &Debuggee, hang: Failure) -> Result<Failure> {
        let output = debuggee.output().await?;
        let earlier = match self.panicked(&output).await? {
            _ if hang.kind() == Kind::Deadlock => None,
            None => sanitizer::survived(&*debuggee.probe(), &output).await?,
            panicked => panicked,
        };
        let Some(mut earlier) = earlier else { return Ok(hang) };
        earlier.notes.push(Note::Afterwards(Box::new(hang)));
        Ok(earlier)
    }

    /// What the end of the first process, `pid`, comes to.
    pub async fn ending(&mut self, debuggee: &Debuggee, exit: Exit, pid: Option<u32>) -> Result<Failure> {
        let output = debuggee.output().await?;
        if let Some(failure) = sanitizer::survived(&*debuggee.probe(), &output).await? {
            return Ok(failure);
        }
        if exit.code == Some(0) {
            let recovered = self.handled.take().map(|failure| Note::Recovered(Box::new(failure)));
            let notes =
                recovered.into_iter().chain(self.panics.first().map(|_| Note::RecoveredFromPanic)).collect();
            return Ok(Failure { notes, ..Failure::new(Symptom::Healthy(Health::Ended)) });
        }
        if let Some(failure) = self.handled.take().or(self.panicked(&output).await?) {
            return Ok(Failure { scene: None, ..failure });
        }
        if let Some(panic) = last_words::panics(&output).into_iter().next().filter(|_| exit.code == Some(101))
        {
            return Ok(Failure {
                location: Some(panic.site.clone()),
                ..Failure::new(Symptom::Panic(Some(panic)))
            });
        }
        let (ending, scene) = match (exit.code, exit.signal) {
            (Some(code), _) => (Ending::Status(code), self.exiting.as_ref()),
            (_, Some(signal)) if signal == "SIGKILL" => {
                let kill = post_mortem::oom_kill(
                    debuggee.gdb.target(),
                    |kill| Some(kill.pid) == pid,
                    &debuggee.scope,
                )
                .await?;
                return Ok(kill.unwrap_or(Failure::new(Symptom::Ended(Ending::Signal(signal)))));
            }
            (_, Some(signal)) => (Ending::Signal(signal), self.signalled.as_ref()),
            _ => bail!("The process went away while it was being watched."),
        };
        match scene.filter(|scene| scene.own().is_some()) {
            Some(scene) => Failure::formerly_at(scene, Symptom::Ended(ending), None).await,
            None => Ok(Failure::new(Symptom::Ended(ending))),
        }
    }
}
