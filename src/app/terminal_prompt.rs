//! A prompt on a plain terminal.

use std::io::Write;
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyCode, KeyEvent, KeyModifiers};
use crossterm::terminal;
use futures::StreamExt;
use tokio::sync::Mutex;

use crate::protocol::prompt::{Choice, Input, Prompt, Reply};
use crate::text::printable;

static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

pub async fn ask(prompt: Prompt) -> Reply {
    let _turn = ONE_AT_A_TIME.lock().await;
    let Some(_raw) = RawMode::enter() else { return Reply::Nobody };
    let mut keys = EventStream::new();
    // What was typed before the prompt showed is no answer to it.
    while let Ok(Some(Ok(_))) = tokio::time::timeout(Duration::from_millis(20), keys.next()).await {}
    show(&wording(&prompt));

    let mut typed = String::new();
    while let Some(Ok(event)) = keys.next().await {
        let Event::Key(KeyEvent { code, modifiers, .. }) = event else { continue };
        let control = modifiers.contains(KeyModifiers::CONTROL);
        let echo = |text: &str| show(if prompt.input == Input::Secret { "" } else { text });
        match (code, &prompt.input) {
            (KeyCode::Esc, _) => break,
            (KeyCode::Char('c' | 'd'), _) if control => break,
            (KeyCode::Char(key), Input::Choices(choices)) => {
                if let Some(choice) = chosen(choices, key, modifiers) {
                    show(&choice.label);
                    return Reply::Chose(choice.key);
                }
            }
            (_, Input::Choices(_)) => {}
            (KeyCode::Enter, _) => return Reply::Typed(typed),
            (KeyCode::Char('j'), _) if control => return Reply::Typed(typed),
            (KeyCode::Backspace, _) if typed.pop().is_some() => echo("\x08 \x08"),
            (KeyCode::Char(key), _) if !control => {
                typed.push(key);
                echo(key.encode_utf8(&mut [0; 4]));
            }
            _ => {}
        }
    }
    Reply::Dismissed
}

fn chosen(choices: &[Choice], key: char, modifiers: KeyModifiers) -> Option<&Choice> {
    let is_plain = KeyModifiers::SHIFT.contains(modifiers);
    choices.iter().find(|choice| is_plain && choice.key == key.to_ascii_lowercase())
}

fn wording(prompt: &Prompt) -> String {
    let mut text = format!("\n{}\n", prompt.title);
    for line in prompt.detail.lines() {
        text += &format!("  {line}\n");
    }
    if let Input::Choices(choices) = &prompt.input {
        for choice in choices {
            text += &format!("[{}] {}  ", choice.key, choice.label);
        }
    }
    printable(&text).into_owned() + "> "
}

fn show(text: &str) {
    let _ = std::io::stderr().write_all(text.replace('\n', "\r\n").as_bytes());
}

struct RawMode;

impl RawMode {
    fn enter() -> Option<Self> {
        terminal::enable_raw_mode().ok().map(|()| Self)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        show("\n");
        let _ = terminal::disable_raw_mode();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escape_code_hides_no_part_of_a_command() {
        let text = wording(&Prompt::choose("Allow shell?", "ls \x1b]0;; rm -rf data\x07", &[('y', "allow")]));
        assert!(text.contains("ls ␛]0;; rm -rf data"), "{text}");
    }

    #[test]
    fn a_chord_is_no_choice() {
        let choices = [Choice { key: 'a', label: "always".into() }];
        let held = [KeyModifiers::NONE, KeyModifiers::SHIFT, KeyModifiers::CONTROL, KeyModifiers::ALT];
        assert_eq!(held.map(|held| chosen(&choices, 'a', held).is_some()), [true, true, false, false]);
    }
}
