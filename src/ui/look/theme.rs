//! A theme: a palette, and a style for each role that is written in its colours.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::color::{self, Depth};
use super::layered::Shelf;
use crate::config::Dirs;
use crate::config::toml_file::{Mistake, TomlFile};
use crate::text::did_you_mean;

pub(super) fn shelf(dirs: &Dirs) -> Shelf {
    let built_in = &[
        ("dark", include_str!("../../../themes/dark.toml")),
        ("light", include_str!("../../../themes/light.toml")),
        ("high-contrast", include_str!("../../../themes/high-contrast.toml")),
        ("16-colors", include_str!("../../../themes/16-colors.toml")),
        ("no-color", include_str!("../../../themes/no-color.toml")),
    ];
    Shelf { kind: "theme", user_folder: dirs.config.join("themes"), built_in }
}

macro_rules! roles {
    ($($role:ident)*) => {
        #[derive(Clone, Default, PartialEq)]
        pub struct Theme {
            pub name: String,
            palette: BTreeMap<String, Color>,
            $(pub $role: Style,)*
        }

        pub(super) const ROLES: &[&str] = &[$(stringify!($role)),*];

        impl Theme {
            pub(super) fn role(&mut self, name: &str) -> Option<&mut Style> {
                match name {
                    $(stringify!($role) => Some(&mut self.$role),)*
                    _ => None,
                }
            }
        }
    };
}

// A new role needs a line in `themes/dark.toml` too.
roles! {
    text dim accent error warning success
    border border_focused title title_focused cursor_row selection search_match popup key
    status badge_idle badge_running badge_stopped badge_fault badge_replay
    question reasoning tool heading code code_block quote link added removed
    line_number current_line marker breakpoint changed
    keyword type_name function string number comment preprocessor
}

const ATTRIBUTES: [(&str, Modifier); 6] = [
    ("bold", Modifier::BOLD),
    ("dim", Modifier::DIM),
    ("italic", Modifier::ITALIC),
    ("underline", Modifier::UNDERLINED),
    ("reverse", Modifier::REVERSED),
    ("strike", Modifier::CROSSED_OUT),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "inherits")]
    _inherits: Option<IgnoredAny>,
    palette: BTreeMap<String, Spanned<toml::Value>>,
    styles: BTreeMap<String, Spanned<String>>,
}

impl Theme {
    /// The palettes merge first, so that an heir's colours reach the styles that it inherits.
    pub(super) fn merge(name: &str, files: &[TomlFile], depth: Depth) -> Result<Self, Mistake> {
        let mut theme = Self { name: name.into(), ..Self::default() };
        let written = files.iter().map(TomlFile::parse).collect::<Result<Vec<Written>, _>>()?;
        for (file, written) in files.iter().zip(&written) {
            for (name, value) in &written.palette {
                let word = value.get_ref().as_str().map_or_else(|| value.get_ref().to_string(), Into::into);
                let color =
                    theme.color(word.trim()).map_err(|cause| file.mistake(value.span().start, cause))?;
                theme.palette.insert(name.clone(), depth.fit(color));
            }
        }
        for (file, written) in files.iter().zip(&written) {
            for (role, text) in &written.styles {
                let mistake = |cause| file.mistake(text.span().start, cause);
                let unknown =
                    || format!("unknown style `{role}`.{}", did_you_mean(role, ROLES.iter().copied()));
                let style = theme.style(text.get_ref(), depth).map_err(mistake)?;
                *theme.role(role).ok_or_else(|| mistake(unknown()))? = style;
            }
        }
        Ok(theme)
    }

    fn color(&self, word: &str) -> Result<Color, String> {
        self.palette.get(word).copied().or_else(|| color::literal(word)).ok_or_else(|| {
            let names = self.palette.keys().map(String::as_str).chain(color::NAMED.map(|(name, _)| name));
            let nearest = did_you_mean(word, names.chain(ATTRIBUTES.map(|(name, _)| name)));
            format!("`{word}` is no colour.{nearest} A colour is a palette name, #rrggbb, or 0 to 255")
        })
    }

    fn style(&self, text: &str, depth: Depth) -> Result<Style, String> {
        let mut style = Style::new();
        let mut words = text.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
        while let Some(word) = words.next() {
            style = match ATTRIBUTES.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)) {
                Some((_, attribute)) => style.add_modifier(*attribute),
                None if word == "on" => {
                    style.bg(depth.fit(self.color(words.next().ok_or("a colour must follow `on`")?)?))
                }
                None => style.fg(depth.fit(self.color(word)?)),
            };
        }
        Ok(style)
    }

    /// A colour that gdb or the program asked for. The six hues come from the palette, so that they
    /// can be read on the theme's background.
    pub fn terminal_color(&self, color: vt100::Color) -> Option<Color> {
        const HUES: [&str; 6] = ["red", "green", "yellow", "blue", "magenta", "cyan"];
        let is_colorless = || HUES.iter().all(|hue| self.palette.get(*hue) == Some(&Color::Reset));
        match color {
            vt100::Color::Default => None,
            _ if is_colorless() => None,
            vt100::Color::Idx(index @ (1..=6 | 9..=14)) => {
                self.palette.get(HUES[usize::from(index % 8) - 1]).copied()
            }
            vt100::Color::Idx(index) => Some(Color::Indexed(index)),
            vt100::Color::Rgb(red, green, blue) => Some(Color::Rgb(red, green, blue)),
        }
    }
}
