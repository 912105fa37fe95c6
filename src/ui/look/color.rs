//! Colours as themes spell them, and as many of them as the terminal has.

use ratatui::style::Color;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The user set `NO_COLOR`.
    None,
    Sixteen,
    Indexed,
    True,
}

impl Depth {
    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Self {
        let value = |name| variable(name).unwrap_or_default();
        let term = value("TERM");
        let has_many = ["256", "kitty", "alacritty", "foot", "ghostty", "wezterm"];
        if !value("NO_COLOR").is_empty() {
            Self::None
        } else if matches!(&*value("COLORTERM"), "truecolor" | "24bit") || term.ends_with("direct") {
            Self::True
        } else if has_many.iter().any(|mark| term.contains(mark)) {
            Self::Indexed
        } else {
            Self::Sixteen
        }
    }

    pub fn default_theme(self) -> &'static str {
        match self {
            Self::None => "no-color",
            Self::Sixteen => "16-colors",
            Self::Indexed | Self::True => "dark",
        }
    }

    /// A theme that the user asked for by name gets its colours even where few were expected.
    pub fn fit(self, color: Color) -> Color {
        match color {
            Color::Rgb(red, green, blue) if self != Self::True => nearest_indexed([red, green, blue]),
            color => color,
        }
    }
}

/// The closest of xterm's 6x6x6 cube and its ramp of greys.
fn nearest_indexed(rgb: [u8; 3]) -> Color {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let channels = |index: u8| match index {
        232.. => [8 + 10 * (index - 232); 3],
        _ => [(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6].map(level),
    };
    let distance = |index: &u8| -> u32 {
        channels(*index).iter().zip(rgb).map(|(&a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
    };
    Color::Indexed((16..=255).min_by_key(distance).unwrap_or(16))
}

pub const NAMED: [(&str, Color); 17] = [
    ("default", Color::Reset),
    ("ansi-black", Color::Black),
    ("ansi-red", Color::Red),
    ("ansi-green", Color::Green),
    ("ansi-yellow", Color::Yellow),
    ("ansi-blue", Color::Blue),
    ("ansi-magenta", Color::Magenta),
    ("ansi-cyan", Color::Cyan),
    ("ansi-white", Color::Gray),
    ("ansi-bright-black", Color::DarkGray),
    ("ansi-bright-red", Color::LightRed),
    ("ansi-bright-green", Color::LightGreen),
    ("ansi-bright-yellow", Color::LightYellow),
    ("ansi-bright-blue", Color::LightBlue),
    ("ansi-bright-magenta", Color::LightMagenta),
    ("ansi-bright-cyan", Color::LightCyan),
    ("ansi-bright-white", Color::White),
];

/// `#rrggbb`, `#rgb`, a number up to 255, or one of `NAMED`.
pub fn literal(word: &str) -> Option<Color> {
    let Some(hex) = word.strip_prefix('#') else {
        let named = NAMED.iter().find(|(name, _)| word.eq_ignore_ascii_case(name));
        return named.map(|(_, color)| *color).or_else(|| word.parse().ok().map(Color::Indexed));
    };
    let digits: Vec<u8> = hex.chars().map(|c| Some(c.to_digit(16)? as u8)).collect::<Option<_>>()?;
    match digits[..] {
        [r, g, b] => Some(Color::Rgb(r * 17, g * 17, b * 17)),
        [r, r2, g, g2, b, b2] => Some(Color::Rgb(r * 16 + r2, g * 16 + g2, b * 16 + b2)),
        _ => None,
    }
}
