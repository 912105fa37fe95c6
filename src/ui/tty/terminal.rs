//! Takes the terminal over, writes only the cells that changed, and always gives it back.

use std::io::{self, IsTerminal, Write};

use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::{Print, ResetColor};
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

/// Clicks, drags and the wheel, but not bare movement, which would wake an idle IDE.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";
const MAX_SIDE: u16 = 1000;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    mouse: bool,
    /// What the terminal shows, unless that is unknown.
    shown: Option<(Buffer, Option<Position>)>,
    /// The frame before that, whose memory the next one takes.
    spare: Buffer,
}

/// A terminal that has hung up answers no `ioctl`.
pub fn is_gone() -> bool {
    !io::stdout().is_terminal()
}

/// For a program that shares this one's process group, where its Ctrl-C would end the whole run.
pub async fn without_signal_keys<T>(work: impl Future<Output = T>) -> T {
    let Ok(before) = tcgetattr(io::stdout()) else { return work.await };
    let mut modes = before.clone();
    modes.local_flags -= LocalFlags::ISIG;
    let _ = tcsetattr(io::stdout(), SetArg::TCSANOW, &modes);
    let outcome = work.await;
    let _ = tcsetattr(io::stdout(), SetArg::TCSANOW, &before);
    outcome
}

pub fn restore() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let mut stdout = io::stdout();
        let _ = queue!(stdout, Print(MOUSE_OFF), DisableBracketedPaste, EnableLineWrap);
        let _ = execute!(stdout, ResetColor, LeaveAlternateScreen, Show);
        let _ = terminal::disable_raw_mode();
    }
}

impl Terminal {
    pub fn open(mouse: bool) -> io::Result<Self> {
        // The theme answers for NO_COLOR. crossterm's own way drops the attributes too.
        crossterm::style::force_color_output(true);
        let mut terminal = Self { mouse, shown: None, spare: Buffer::default() };
        terminal.enter()?;
        Ok(terminal)
    }

    pub fn enter(&mut self) -> io::Result<()> {
        self.forget();
        terminal::enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        let mouse = Print(if self.mouse { MOUSE_ON } else { "" });
        // With no wrapping, a character that is wider than expected cannot scroll the screen.
        execute!(io::stdout(), EnterAlternateScreen, DisableLineWrap, EnableBracketedPaste, mouse)
    }

    pub fn leave(&mut self) {
        restore();
    }

    /// Makes the next frame a whole one.
    pub fn forget(&mut self) {
        self.shown = None;
    }

    pub fn blank_frame(&mut self) -> io::Result<Buffer> {
        let size = terminal::window_size()?;
        // A serial line tells no size.
        let (cols, rows) =
            if size.columns == 0 || size.rows == 0 { (80, 24) } else { (size.columns, size.rows) };
        let mut frame = std::mem::take(&mut self.spare);
        frame.content.clear();
        frame.resize(Rect::new(0, 0, cols.min(MAX_SIDE), rows.min(MAX_SIDE)));
        Ok(frame)
    }

    /// Writes nothing when nothing has changed.
    pub fn show(&mut self, frame: Buffer, cursor: Option<Position>) -> io::Result<()> {
        if !IS_TAKEN.load(Ordering::SeqCst) {
            return Ok(());
        }
        let mut bytes = Vec::new();
        let (before, cursor_before) = match self.shown.take().filter(|(before, _)| before.area == frame.area)
        {
            Some(shown) => shown,
            None => {
                queue!(bytes, Hide, Clear(ClearType::All))?;
                (Buffer::empty(frame.area), None)
            }
        };
        let changes = before.diff(&frame);
        if !changes.is_empty() || cursor != cursor_before {
            queue!(bytes, Hide)?;
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter())?;
            if let Some(at) = cursor {
                queue!(bytes, MoveTo(at.x, at.y), Show)?;
            }
        }
        (self.shown, self.spare) = (Some((frame, cursor)), before);
        let mut stdout = io::stdout().lock();
        stdout.write_all(&bytes)?;
        stdout.flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}
