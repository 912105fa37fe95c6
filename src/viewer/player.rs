//! Runs a deck on a thread of its own, for a replay, for a shared run, or for the past of a live one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use tokio::sync::watch;

use super::deck::Deck;
use super::look_up::LookUp;
use crate::journal::{Progress, Recording, Target};
use crate::protocol::command::{Command, Interrupt};
use crate::protocol::event::Seq;
use crate::protocol::payload::BlobId;
use crate::protocol::playback::{Link, Match, Playback, PlaybackCommand, Query, Source};
use crate::reports::library::Library;
use crate::state::{Host, SharedState};

const PLAYING_TICK: Duration = Duration::from_millis(25);
const WAITING_TICK: Duration = Duration::from_millis(250);

pub struct Player {
    pub state: SharedState,
    commands: mpsc::Sender<PlaybackCommand>,
    shown: Arc<Shown>,
    look_up: LookUp,
}

struct Shown {
    view: Mutex<(Recording, Option<Playback>)>,
    /// Ends the indexing that is under way.
    gives_up: AtomicBool,
}

impl Shown {
    fn view(&self) -> MutexGuard<'_, (Recording, Option<Playback>)> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Worker {
    /// `None` while a live run shows its present.
    deck: Option<Deck>,
    /// The live run's own deck meanwhile, so that its index is built once.
    parked: Option<Deck>,
    /// Why there is no deck, after a look back has failed.
    failure: Option<String>,
    live: Option<(Recording, SharedState)>,
    link: Option<watch::Receiver<Link>>,
    state: SharedState,
    shown: Arc<Shown>,
}

impl Player {
    /// Paused at an event, or else playing from the start. With a link, it follows the run instead.
    pub fn replay(
        recording: &Recording,
        at: Option<Seq>,
        link: Option<watch::Receiver<Link>>,
        library: Library,
        progress: Progress,
    ) -> Result<Arc<Self>> {
        let state = SharedState::default();
        let source =
            if link.is_some() { Source::Shared(Link::Up) } else { Source::Recorded(recording.dir().into()) };
        let mut deck = Deck::load(recording, source, state.clone(), progress)?;
        deck.playback.paused = at.is_some();
        deck.playback.following = deck.grows && at.is_none();
        deck.seek(if deck.playback.following { Target::END } else { Target::Event(at.unwrap_or(0)) })?;
        Self::start(recording, library, Worker { deck: Some(deck), link, ..Worker::new(recording, state) })
    }

    /// Does nothing until it is told to go back.
    pub fn beside(recording: &Recording, live: &SharedState, library: Library) -> Result<Arc<Self>> {
        let worker = Worker::new(recording, live.sibling());
        Self::start(recording, library, Worker { live: Some((recording.clone(), live.clone())), ..worker })
    }

    fn start(recording: &Recording, library: Library, worker: Worker) -> Result<Arc<Self>> {
        let (commands, inbox) = mpsc::channel();
        let (state, shown) = (worker.state.clone(), worker.shown.clone());
        let own = worker.live.as_ref().map(|_| recording.dir().into());
        worker.publish();
        std::thread::Builder::new()
            .name("player".into())
            .spawn(move || worker.run(&inbox))
            .context("cannot start the player")?;
        Ok(Arc::new(Self { state, commands, shown, look_up: LookUp::new(library, own) }))
    }

    /// Waits for its thread to let go of the recording, so that a temporary one is removed.
    pub async fn close(self: Arc<Self>) {
        let shown = Arc::downgrade(&self.shown);
        self.shown.gives_up.store(true, Ordering::Relaxed);
        drop(self);
        let deadline = Instant::now() + Duration::from_secs(2);
        while shown.strong_count() > 0 && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

impl Host for Player {
    fn send(&self, command: Command) {
        if let Command::Playback(command) = command {
            self.shown.gives_up.fetch_or(command == PlaybackCommand::Now, Ordering::Relaxed);
            let _ = self.commands.send(command);
        }
    }

    fn interrupt(&self, _: Interrupt) {}

    fn blob(&self, id: &BlobId) -> Option<Vec<u8>> {
        let blobs = self.shown.view().0.blobs();
        blobs.read(id).ok()
    }

    fn playback(&self) -> Option<Playback> {
        self.shown.view().1.clone()
    }

    fn look_up(&self, query: Query) -> BoxFuture<'static, Result<Vec<Match>>> {
        let recording = self.shown.view().0.clone();
        self.look_up.start(recording, query)
    }
}

impl Worker {
    fn new(recording: &Recording, state: SharedState) -> Self {
        let shown = Arc::new(Shown { view: Mutex::new((recording.clone(), None)), gives_up: false.into() });
        Self { deck: None, parked: None, failure: None, live: None, link: None, state, shown }
    }

    fn run(mut self, inbox: &Receiver<PlaybackCommand>) {
        let mut ticked = Instant::now();
        loop {
            let was_playing = self.deck.as_ref().is_some_and(|deck| !deck.playback.paused);
            let command = match &self.deck {
                Some(_) if was_playing => inbox.recv_timeout(PLAYING_TICK),
                Some(deck) if deck.grows || self.live.is_some() => inbox.recv_timeout(WAITING_TICK),
                None if self.failure.is_some() => inbox.recv_timeout(WAITING_TICK),
                _ => inbox.recv().map_err(RecvTimeoutError::from),
            };
            let elapsed = std::mem::replace(&mut ticked, Instant::now()).elapsed();
            match command {
                Err(RecvTimeoutError::Disconnected) => return,
                command => self.advance(elapsed, command.ok()),
            }
        }
    }

    /// The command is obeyed even if the tick fails, or nobody could leave a recording that is gone.
    fn advance(&mut self, elapsed: Duration, command: Option<PlaybackCommand>) {
        if let Err(error) = self.tick(elapsed) {
            self.tell(&error);
        }
        if let Some(command) = command
            && let Err(error) = self.obey(&command)
        {
            self.tell(&error);
        }
        self.publish();
    }

    fn tell(&mut self, error: &anyhow::Error) {
        let message = Some(format!("{error:#}"));
        match &mut self.deck {
            Some(deck) => deck.playback.message = message,
            None => self.failure = message,
        }
    }

    fn tick(&mut self, elapsed: Duration) -> Result<()> {
        let Some(deck) = &mut self.deck else { return Ok(()) };
        deck.catch_up(&mut |_, _| true)?;
        if let (Source::Shared(shown), Some(link)) = (&mut deck.playback.source, &self.link) {
            *shown = *link.borrow();
        }
        if deck.playback.following {
            deck.seek(Target::END)?;
        } else if !deck.playback.paused {
            deck.play(elapsed);
            if deck.is_at_end() {
                self.end()?;
            }
        }
        Ok(())
    }

    fn obey(&mut self, command: &PlaybackCommand) -> Result<()> {
        self.failure = None;
        match command {
            PlaybackCommand::Now => self.return_to_now(),
            PlaybackCommand::Open(dir) => return self.open(dir),
            _ if self.deck.is_none() => self.look_back()?,
            _ => {}
        }
        let Some(deck) = &mut self.deck else { return Ok(()) };
        deck.playback.message = None;
        let mut pause = |paused| (deck.playback.paused, deck.playback.following) = (paused, false);
        match *command {
            PlaybackCommand::Step(..) | PlaybackCommand::Seek(_) | PlaybackCommand::SeekTime(_) => {
                pause(true)
            }
            PlaybackCommand::TogglePause => {
                let Playback { paused, following, .. } = &mut deck.playback;
                (*paused, *following) = (!*paused, false);
            }
            _ => {}
        }
        match *command {
            PlaybackCommand::TogglePause if !deck.playback.paused && deck.is_at_end() && !deck.grows => {
                deck.seek(Target::Event(0))?;
            }
            PlaybackCommand::Faster => deck.change_speed(1),
            PlaybackCommand::Slower => deck.change_speed(-1),
            PlaybackCommand::ToggleSkipIdle => deck.playback.skips_idle ^= true,
            PlaybackCommand::Step(direction, kind) => deck.step(direction, kind)?,
            PlaybackCommand::Seek(seq) => deck.seek_settled(seq)?,
            PlaybackCommand::SeekTime(t) => deck.seek(Target::Time(t))?,
            PlaybackCommand::End => self.end()?,
            PlaybackCommand::TogglePause | PlaybackCommand::Now | PlaybackCommand::Open(_) => {}
        }
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        let Some(deck) = &mut self.deck else { return Ok(()) };
        (deck.playback.paused, deck.playback.following) = (!deck.grows, deck.grows);
        deck.seek(Target::END)?;
        if deck.playback.source == Source::Own {
            self.return_to_now();
        }
        Ok(())
    }

    fn return_to_now(&mut self) {
        self.shown.gives_up.store(false, Ordering::Relaxed);
        if self.live.is_some() {
            self.park();
        }
    }

    fn park(&mut self) {
        if let Some(deck) = self.deck.take().filter(|deck| deck.playback.source == Source::Own) {
            self.parked = Some(deck);
        }
    }

    fn look_back(&mut self) -> Result<()> {
        let Some((recording, _)) = self.live.clone() else { return Ok(()) };
        let mut deck = match self.parked.take() {
            Some(deck) => deck,
            None => Deck::load(&recording, Source::Own, self.state.clone(), &mut self.progress())?,
        };
        deck.catch_up(&mut self.progress())?;
        deck.forget_place()?;
        deck.seek(Target::END)?;
        (deck.playback.paused, deck.playback.following) = (true, false);
        self.deck = Some(deck);
        Ok(())
    }

    fn open(&mut self, dir: &std::path::Path) -> Result<()> {
        let source = Source::Recorded(dir.into());
        let loaded = Recording::open(dir)
            .and_then(|recording| Deck::load(&recording, source, self.state.clone(), &mut self.progress()));
        if loaded.is_err() && self.deck.is_none() {
            // The timeline is where the reason is told.
            self.look_back()?;
        }
        let mut deck = loaded?;
        deck.seek(Target::END)?;
        self.park();
        self.deck = Some(deck);
        Ok(())
    }

    fn progress(&self) -> impl FnMut(u64, u64) -> bool + use<> {
        let (shown, state, has_now) = (self.shown.clone(), self.state.clone(), self.live.is_some());
        move |done, total| {
            let message = Some(format!("Indexing {}%", done.saturating_mul(100) / total.max(1)));
            shown.view().1.get_or_insert_with(|| Playback { has_now, ..Playback::default() }).message =
                message;
            state.update(|_| {});
            !shown.gives_up.load(Ordering::Relaxed)
        }
    }

    fn publish(&self) {
        let is_asking = self.live.as_ref().is_some_and(|(_, state)| !state.read().run.prompts.is_empty());
        let mut view = match (&self.deck, &self.live) {
            (Some(deck), _) => (deck.recording().clone(), Some(deck.playback.clone())),
            (None, Some((recording, _))) => {
                let failed =
                    |message| Playback { paused: true, message: Some(message), ..Playback::default() };
                (recording.clone(), self.failure.clone().map(failed))
            }
            (None, None) => return,
        };
        if let Some(playback) = &mut view.1 {
            playback.has_now = self.live.is_some();
            if is_asking {
                playback.message = Some("The live run is waiting for your answer.".into());
            }
        }
        let playback = view.1.clone();
        if std::mem::replace(&mut *self.shown.view(), view).1 != playback {
            self.state.update(|_| {});
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::testing::{numbered, record};
    use crate::protocol::debug::DebugEvent;

    #[test]
    fn a_past_that_is_gone_says_so_and_can_be_left() {
        let (recording, dir) = record(&numbered(std::iter::repeat_n(DebugEvent::Running.into(), 3)));
        let live = Some((recording.clone(), SharedState::default()));
        let mut worker = Worker { live, ..Worker::new(&recording, SharedState::default()) };
        let mut message_after = |command| {
            worker.advance(Duration::ZERO, Some(command));
            let playback = worker.shown.view().1.clone();
            playback.map(|playback| playback.message)
        };
        assert_eq!(message_after(PlaybackCommand::Seek(1)), Some(None));
        drop(dir);
        assert_eq!(message_after(PlaybackCommand::Now), None);
        assert!(matches!(message_after(PlaybackCommand::Seek(1)), Some(Some(_))));
        assert_eq!(message_after(PlaybackCommand::Now), None);
    }
}
