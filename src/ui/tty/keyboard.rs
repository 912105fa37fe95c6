//! Reads keys on a thread that nobody joins, since crossterm never returns from a terminal that has hung up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossterm::event::{self, Event};
use tokio::sync::mpsc;

/// How soon the reader notices that it should pause or end.
const POLL: Duration = Duration::from_millis(100);

pub struct Keyboard {
    pub events: mpsc::UnboundedReceiver<Event>,
    flags: Arc<Flags>,
}

#[derive(Default)]
struct Flags {
    should_pause: AtomicBool,
    is_reading: AtomicBool,
}

/// While it lives, another program may read the terminal.
pub struct Paused(Arc<Flags>);

impl Keyboard {
    pub fn start() -> std::io::Result<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let flags = Arc::new(Flags::default());
        let shared = flags.clone();
        std::thread::Builder::new().name("keyboard".into()).spawn(move || -> std::io::Result<()> {
            while !sender.is_closed() {
                shared.is_reading.store(true, Ordering::SeqCst);
                if shared.should_pause.load(Ordering::SeqCst) {
                    shared.is_reading.store(false, Ordering::SeqCst);
                    std::thread::sleep(POLL / 10);
                } else if event::poll(POLL)? {
                    let _ = sender.send(event::read()?);
                }
            }
            Ok(())
        })?;
        Ok(Self { events, flags })
    }

    pub fn pause(&self) -> Paused {
        self.flags.should_pause.store(true, Ordering::SeqCst);
        let deadline = Instant::now() + 5 * POLL;
        while self.flags.is_reading.load(Ordering::SeqCst) && Instant::now() < deadline {
            std::thread::sleep(POLL / 50);
        }
        Paused(self.flags.clone())
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.should_pause.store(false, Ordering::SeqCst);
    }
}

impl Drop for Keyboard {
    /// What is typed after the IDE has ended belongs to the shell.
    fn drop(&mut self) {
        let _paused = self.pause();
        self.events.close();
    }
}
