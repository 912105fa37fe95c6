//! A prompt is answered on purpose, or not at all.

use std::time::Duration;

use super::*;
use crate::protocol::command::Command;
use crate::protocol::prompt::{Input, Prompt, Reply};

const MOMENT: Duration = Duration::from_millis(200);
const WHILE: Duration = Duration::from_secs(5);

fn approve(rig: &mut Rig, detail: &str) {
    let prompt = Prompt::choose("Write /etc/motd?", detail, &[('y', "Yes"), ('a', "Always"), ('n', "No")]);
    rig.emit(RunEvent::PromptOpened { id: 1, prompt });
}

fn replies(rig: &mut Rig) -> Vec<Reply> {
    let reply = |command| if let Command::Reply { reply, .. } = command { Some(reply) } else { None };
    rig.sent().into_iter().filter_map(reply).collect()
}

#[test]
fn one_key_answers_once_it_could_have_been_read() {
    let mut rig = Rig::new("agent", 80, 24);
    approve(&mut rig, "@@ -1 +1 @@\n-old\n+new");
    insta::assert_snapshot!(
        rig.screen()
            .lines()
            .take(9)
            .map(|line| line.chars().skip(2).take(76).collect::<String>() + "\n")
            .collect::<String>()
    );
    assert_eq!(Some(rig.cell("+new").fg), rig.look.theme.added.fg);
    assert!(replies(rig.pass(WHILE).keys("y y")) == [Reply::Chose('y')]);
}

#[test]
fn an_offer_takes_rows_of_its_own() {
    for (cols, rows) in [(40, 10), (80, 24), (160, 50)] {
        let mut rig = Rig::new("debug", cols, rows);
        let offer =
            Prompt::choose("Set one up?", "A step.\n".repeat(20), &[('y', "set it up"), ('n', "not now")]);
        rig.emit(RunEvent::PromptOpened { id: 1, prompt: Prompt { is_offer: true, ..offer } });
        let screen = rig.screen();
        let (panes, offer) = screen.split_once('╭').unwrap();
        assert!(offer.contains("Set one up?") && offer.contains("[n] not now"), "{screen}");
        if rows >= 24 {
            assert!(
                ["Source", "Variables", "Console", "Answer"].iter().all(|it| panes.contains(it)),
                "{screen}"
            );
        }
        assert!(replies(rig.pass(WHILE).keys("n")) == [Reply::Chose('n')]);
    }
}

#[test]
fn typing_never_answers_and_is_not_lost() {
    let mut rig = Rig::new("agent", 80, 24);
    approve(&mut rig, "");
    rig.pass(MOMENT).type_text("any").pass(WHILE).type_text("way").keys("enter").shows("❯ anyway");
    assert!(replies(rig.shows("Ctrl-G and then the key")).is_empty());
    assert!(replies(rig.keys("ctrl-g n")) == [Reply::Chose('n')]);
}

#[test]
fn a_held_step_key_never_answers() {
    let mut rig = Rig::new("debug", 80, 24);
    approve(rig.keys("n"), "");
    for _ in 0..20 {
        rig.pass(MOMENT).keys("n");
    }
    rig.input(crossterm::event::Event::Paste("y".into()));
    assert!(replies(&mut rig).is_empty());
    assert!(replies(rig.pass(WHILE).click("[a]")) == [Reply::Chose('a')]);
}

#[test]
fn a_long_detail_scrolls_and_hides_nothing() {
    let mut rig = Rig::new("agent", 80, 24);
    approve(&mut rig, &format!("{}echo \x1b]0;; rm -rf data\x07", "true\n".repeat(30)));
    rig.shows("more").lacks("rm -rf").keys("pagedown pagedown pagedown").shows("; rm -rf data");
    assert!(replies(rig.keys("esc")) == [Reply::Dismissed]);
}

#[test]
fn a_password_is_hidden_and_takes_none_of_a_question() {
    let mut rig = Rig::new("agent", 80, 24);
    rig.type_text("why do")
        .emit(RunEvent::PromptOpened { id: 1, prompt: Prompt::new("Password", "", Input::Secret) });
    assert!(replies(rig.type_text("es it").keys("enter")).is_empty());
    rig.pass(WHILE).type_text("hunter2").lacks("hunter2").shows("•••••••");
    assert!(replies(rig.keys("enter")) == [Reply::Typed("hunter2".into())]);
}
