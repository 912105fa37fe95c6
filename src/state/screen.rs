//! An emulated terminal. Escape codes from gdb or the program end here and never reach the real one.

const SCROLLBACK_LINES: usize = 2000;
/// A recording is untrusted, so its sizes are clamped. The emulator needs two cells for a wide character.
const SIDE: std::ops::RangeInclusive<u16> = 2..=500;

pub struct Screen(vt100::Parser);

impl Default for Screen {
    fn default() -> Self {
        Self(vt100::Parser::new(24, 80, SCROLLBACK_LINES))
    }
}

impl Screen {
    pub fn cells(&self) -> &vt100::Screen {
        self.0.screen()
    }

    pub(super) fn write(&mut self, bytes: &[u8]) {
        self.0.process(bytes);
    }

    pub(super) fn resize(&mut self, rows: u16, cols: u16) {
        let clamp = |side: u16| side.clamp(*SIDE.start(), *SIDE.end());
        self.0.screen_mut().set_size(clamp(rows), clamp(cols));
    }
}
