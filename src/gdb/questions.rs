//! Questions, which change nothing. Their answers hold until gdb is sent anything else, so none is asked twice, and
//! those that are likely can be asked early, in one round trip.

use std::collections::HashMap;
use std::sync::Mutex;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::Debugger;
use super::mi::{Batch, Command, Error, Memory};
use super::requests::{Answers, refusals_apart};
use crate::bus::{Cancelled, Scope};
use crate::exec::lock;

type Awaited = Shared<BoxFuture<'static, Answers>>;

#[derive(Default)]
struct Asked {
    /// The engine's count after the latest of them.
    writes: u64,
    /// By their lines, each with the thread that it names.
    questions: HashMap<Vec<String>, (Option<u32>, Awaited)>,
}

impl Asked {
    fn forget_unless_at(&mut self, writes: u64) {
        if std::mem::replace(&mut self.writes, writes) != writes {
            self.questions.clear();
        }
    }
}

impl Debugger {
    /// Like `batch`, for requests that leave gdb and the program as they are.
    pub async fn question<B: Batch>(&self, batch: B, scope: &Scope) -> Result<B::Replies, Error> {
        let mut commands = Vec::new();
        batch.add_commands(&mut commands);
        if !self.keeps_answers() || self.phase().is_running() || commands.is_empty() {
            return self.batch(batch, scope).await;
        }
        if scope.cancel.is_cancelled() {
            return Err(Cancelled.into());
        }
        let awaited = self.ask_once(&commands)?;
        let answers = Box::pin(self.await_answers(awaited, self.limit_of(&commands), scope)).await?;
        Ok(batch.replies(&mut refusals_apart(answers)?.into_iter()))
    }

    /// Whether a needless question costs less than a round trip, so that it pays to guess.
    pub fn asks_ahead(&self) -> bool {
        self.keeps_answers() && self.machine().is_remote()
    }

    /// Sends a `question` that is likely to come, and waits for nothing.
    pub fn ask_ahead(&self, batch: impl Batch) {
        if self.asks_ahead() {
            let mut commands = Vec::new();
            batch.add_commands(&mut commands);
            // The question itself will meet the same failure.
            let _ = self.ask_once(&commands);
        }
    }

    /// These bytes of the thread's process, if the answer to a question holds them all.
    pub fn known_memory(&self, thread: u32, address: u64, length: usize) -> Option<Vec<u8>> {
        let asked = self.extension::<Mutex<Asked>>();
        let mut asked = lock(&asked);
        asked.forget_unless_at(self.engine.writes());
        let of_thread = asked.questions.values().filter(|(named, _)| *named == Some(thread));
        let answers = of_thread.filter_map(|(_, awaited)| {
            awaited.clone().now_or_never()?;
            awaited.peek()
        });
        answers.flatten().flatten().flat_map(|done| Memory::read(done).0).find_map(|(start, bytes)| {
            let offset = usize::try_from(address.checked_sub(start)?).ok()?;
            Some(bytes.get(offset..)?.get(..length)?.to_vec())
        })
    }

    /// A person can change things unseen, in the console of a gdb that the panes follow.
    fn keeps_answers(&self) -> bool {
        self.is_native() && !self.is_followed()
    }

    fn ask_once(&self, commands: &[Command]) -> Result<Awaited, Error> {
        let (lines, is_asked) = self.gdb_settings.around(commands, false);
        let asked = self.extension::<Mutex<Asked>>();
        let mut asked = lock(&asked);
        asked.forget_unless_at(self.engine.writes());
        if let Some((_, awaited)) = asked.questions.get(&lines) {
            return Ok(awaited.clone());
        }
        let awaited = self.send_lines(&lines, is_asked)?.shared();
        asked.writes += 1;
        let thread = commands.first().and_then(|command| command.options.thread);
        asked.questions.insert(lines, (thread, awaited.clone()));
        Ok(awaited)
    }
}
