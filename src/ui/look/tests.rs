use ratatui::style::Color;

use super::key::{Key, spell};
use super::keymap::{GLOBAL, Match, contexts};
use super::*;
use crate::ui::testing::Rig;

/// Loads `config.toml` and the other files from a config folder of their own.
fn load(files: &[(&str, &str)]) -> Result<Look, String> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let config = files.iter().find(|(name, _)| *name == "config.toml").map_or("", |(_, text)| text);
    let mut settings: Settings =
        TomlFile::new("config.toml", config.as_bytes()).parse().map_err(|e| e.to_string())?;
    (settings.dirs.config, settings.ui.file) = (dir.path().into(), Some(dir.path().join("config.toml")));
    Look::in_true_color(&settings)
        .map_err(|error| error.to_string().replace(&format!("{}/", dir.path().display()), ""))
}

fn built_in(kind: &str, name: &str) -> Look {
    load(&[("config.toml", &format!("ui.{kind} = '{name}'"))]).unwrap()
}

fn action_of(look: &Look, keys: &str) -> Option<String> {
    let keys: Vec<_> = keys.split(' ').map(|key| Key::parse(key).unwrap()).collect();
    let Match::Action(action) = look.keymap.lookup(&[GLOBAL], &keys) else { return None };
    Some(look.actions.get(action).name.clone())
}

#[test]
fn a_users_keymap_merges_over_a_built_in_one_and_moves_the_leader() {
    let mine = "\u{feff}inherits = 'vim'\r\nleader = 'Ctrl+A'\r\n[global]\r\nF8 = 'debug.next'\r\nf11 = 'none'\r\n\
        'leader z z' = 'pane.zoom'\r\n";
    let look = load(&[("config.toml", "ui.keymap = 'mine'"), ("keymaps/mine.toml", mine)]).unwrap();
    for (keys, action) in
        [("f8", "debug.next"), ("f10", "debug.next"), ("ctrl-a s", "debug.step"), ("ctrl-a z z", "pane.zoom")]
    {
        assert_eq!(action_of(&look, keys).as_deref(), Some(action));
    }
    assert_eq!(["f11", "ctrl-g s", "ctrl-a z"].map(|keys| action_of(&look, keys)), [None, None, None]);
    Rig::with_look(look, "agent", 80, 24).keys("f1").type_text("step over").shows("F8, F10, Ctrl-A n");
}

#[test]
fn a_users_palette_reaches_the_styles_that_it_inherits() {
    let mine = "[palette]\nred = '#f00'\nblue = 33\n[styles]\ndim = 'italic red on ansi-black'";
    let theme = load(&[("config.toml", "ui.theme = 'light'"), ("themes/light.toml", mine)]).unwrap().theme;
    assert_eq!((theme.error.fg, theme.accent.fg), (Some(Color::Rgb(255, 0, 0)), Some(Color::Indexed(33))));
    assert_eq!(theme.dim, theme.error.italic().bg(Color::Black));
    assert_eq!(theme.text, built_in("theme", "light").theme.text);
}

#[test]
fn a_mistake_is_reported_with_file_line_and_nearest_name() {
    let cases = [
        ("config.toml", "[ui]\n\ntheme = 'ligth'", 3, "`light`?"),
        ("config.toml", "[ui]\nkeymap = 'vi'", 2, "`vim`?"),
        ("config.toml", "[ui.layouts.mine]\nsmall.rows = [\n{ panes = ['sorce'] }]", 3, "`source`?"),
        (
            "config.toml",
            "[ui.layouts.mine]\nsmall = { panes = ['wire'], rows = [{ panes = ['stack'] }] }",
            2,
            "exactly one",
        ),
        ("config.toml", "[ui.layouts.mine]\nsmall.panes = ['wire', 'wire']", 1, "placed twice"),
        ("themes/dark.toml", "[styles]\nkeywrod = 'red'", 2, "`keyword`?"),
        ("themes/dark.toml", "[styles]\n\nkeyword = 'bold magneta'", 3, "`magenta`?"),
        ("themes/dark.toml", "[palette]\nred = '#12345'", 2, "#rrggbb"),
        ("themes/dark.toml", "[palette]\nred =\u{a0}'#f00'", 2, "no-break space"),
        ("themes/dark.toml", "\n[pallete]", 2, "`palette`?"),
        ("themes/dark.toml", "inherits = 'hihg-contrast'", 1, "`high-contrast`?"),
        ("keymaps/default.toml", "[global]\nf8 = 'debug.nxet'", 2, "`debug.next`?"),
        ("keymaps/default.toml", "[global]\n'ctrl-entre' = 'debug.next'", 2, "`Enter`?"),
        ("keymaps/default.toml", "[global]\n'crtl-x' = 'debug.next'", 2, "`Ctrl`?"),
        ("keymaps/default.toml", "\n[soruce]", 2, "`source`?"),
    ];
    for (file, text, line, advice) in cases {
        let message = load(&[(file, text)]).err().unwrap();
        assert!(message.starts_with(&format!("{file}:{line}: ")) && message.contains(advice), "{message}");
    }
    let circle = [
        ("config.toml", "ui.theme = 'a'"),
        ("themes/a.toml", "inherits = 'b'"),
        ("themes/b.toml", "inherits = 'a'"),
    ];
    assert!(load(&circle).err().unwrap().starts_with("themes/b.toml:1: `a` inherits from itself"));
}

#[test]
fn a_layout_from_the_config_gets_an_action() {
    let config = "[ui.layouts.mine]\nfocus = 'wire'\nsmall.columns = [{ size = 3, panes = ['wire'] }, { panes = ['stack'] }]";
    let look =
        load(&[("config.toml", config), ("keymaps/default.toml", "global.alt-9 = 'layout.mine'")]).unwrap();
    let mut rig = Rig::with_look(look, "agent", 81, 24);
    assert_eq!(rig.keys("alt-9").lacks("Answer").find("┬─ Stack"), (60, 0));
}

#[test]
fn no_action_needs_a_function_or_an_alt_key() {
    for name in ["default", "vim", "emacs"] {
        let look = built_in("keymap", name);
        let global = look.keymap.bindings(&[GLOBAL]);
        for binding in &global {
            let has_leader = global
                .iter()
                .any(|other| other.action == binding.action && other.keys[0] == look.keymap.leader);
            assert!(has_leader, "{name}: {} is not behind the leader", look.actions.get(binding.action).name);
        }
        let all: Vec<_> = contexts().flat_map(|context| look.keymap.bindings(&[context])).collect();
        let is_plain =
            |keys: &[Key]| !keys.iter().any(|key| key.is_function_key()) && !spell(keys).contains("Alt-");
        for binding in &all {
            let has_plain = all.iter().any(|other| other.action == binding.action && is_plain(&other.keys));
            assert!(has_plain, "{name}: {}", look.actions.get(binding.action).name);
        }
    }
}

#[test]
fn every_role_is_styled_and_legible() {
    let luminance = |color| {
        let Some(Color::Rgb(red, green, blue)) = color else { panic!("{color:?} is not RGB") };
        let linear = |channel: u8| ((f64::from(channel) / 255.0 + 0.055) / 1.055).powf(2.4);
        0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05
    };

    // The AA and AAA levels of WCAG.
    for (name, least) in [("dark", 4.5), ("light", 4.5), ("high-contrast", 7.0)] {
        let mut theme = built_in("theme", name).theme;
        for role in theme::ROLES {
            let own = *theme.role(role).unwrap();
            assert_ne!(own, Default::default(), "{role}");
            let style = theme.text.patch(own);
            let ratio = luminance(style.fg) / luminance(style.bg);
            assert!(*role == "border" || ratio.max(1.0 / ratio) >= least, "{name}: {role} has {ratio:.2}");
        }
    }
}

#[test]
fn the_terminal_decides_the_default_theme() {
    let look = |variables: &[(&str, &str)]| {
        let variable =
            |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into());
        Look::load_for(&Settings::default(), Depth::detect(variable)).unwrap()
    };
    assert!(matches!(
        look(&[("COLORTERM", "truecolor"), ("NO_COLOR", "")]).theme.error.fg,
        Some(Color::Rgb(..))
    ));
    assert!(matches!(look(&[("TERM", "xterm-256color")]).theme.error.fg, Some(Color::Indexed(16..))));
    assert_eq!(look(&[("TERM", "linux")]).theme.error.fg, Some(Color::Red));
    let mut plain = look(&[("COLORTERM", "truecolor"), ("NO_COLOR", "1")]).theme;
    for role in theme::ROLES {
        let style = plain.role(role).unwrap();
        assert!([style.fg, style.bg].into_iter().flatten().all(|color| color == Color::Reset), "{role}");
    }
    assert_eq!(plain.terminal_color(vt100::Color::Rgb(1, 2, 3)), None);
}
