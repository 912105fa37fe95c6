//! The actions that move through a recording, and what the IDE keeps about the one that it shows.

use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::{Ide, TimeTravel};
use crate::config::ui::PaneId;
use crate::protocol::playback::Direction::{Back, Forward};
use crate::protocol::playback::MarkKind::{Call, Error, Finding, Stop, Turn};
use crate::protocol::playback::PlaybackCommand::{self, Step};
use crate::protocol::playback::{Playback, Query, Source};
use crate::protocol::run::Level;
use crate::ui::actions::{Action, action};
use crate::ui::chrome::replay_bar;
use crate::ui::cx::{Cx, Request, Workspace};
use crate::ui::layers::finder::Finder;
use crate::ui::pane::Hint;
use crate::ui::panes;
use crate::ui::widgets::text;

pub const ACTIONS: &[Action<Ide>] = &[
    action("recording.rewind", "Look back in this run", |_, cx| cx.play(Step(Back, None))),
    action("recording.search", "Search the recording…", |_, cx| {
        Finder::open("Search the recording", Query::Text, cx)
    }),
    action("recording.open", "Open a recording…", |_, cx| Finder::open("Recordings", Query::Sessions, cx)),
    action("recording.copy_url", "Copy the --share URL", |_, cx| match cx.host.shared_at() {
        Some(url) => cx.request(Request::Copy(url)),
        None => cx.inform("This run is not shared. Start backtrail with --share."),
    }),
    action("replay.toggle", "Play or pause", |_, cx| cx.play(PlaybackCommand::TogglePause)),
    action("replay.faster", "Play faster", |_, cx| cx.play(PlaybackCommand::Faster)),
    action("replay.slower", "Play slower", |_, cx| cx.play(PlaybackCommand::Slower)),
    action("replay.skip_idle", "Skip idle time, or not", |_, cx| {
        let did_skip = cx.playback.as_ref().is_some_and(|playback| playback.skips_idle);
        cx.play(PlaybackCommand::ToggleSkipIdle);
        cx.inform(if did_skip { "Idle time is played." } else { "Idle time is skipped." });
    }),
    action("replay.next_event", "Next event", |_, cx| cx.play(Step(Forward, None))),
    action("replay.previous_event", "Previous event", |_, cx| cx.play(Step(Back, None))),
    action("replay.next_stop", "Next stop", |_, cx| cx.play(Step(Forward, Some(Stop)))),
    action("replay.previous_stop", "Previous stop", |_, cx| cx.play(Step(Back, Some(Stop)))),
    action("replay.next_call", "Next tool call", |_, cx| cx.play(Step(Forward, Some(Call)))),
    action("replay.previous_call", "Previous tool call", |_, cx| cx.play(Step(Back, Some(Call)))),
    action("replay.next_turn", "Next turn", |_, cx| cx.play(Step(Forward, Some(Turn)))),
    action("replay.previous_turn", "Previous turn", |_, cx| cx.play(Step(Back, Some(Turn)))),
    action("replay.next_finding", "Next finding", |_, cx| cx.play(Step(Forward, Some(Finding)))),
    action("replay.previous_finding", "Previous finding", |_, cx| cx.play(Step(Back, Some(Finding)))),
    action("replay.next_error", "Next error", |_, cx| cx.play(Step(Forward, Some(Error)))),
    action("replay.previous_error", "Previous error", |_, cx| cx.play(Step(Back, Some(Error)))),
    action("replay.start", "To the start", |_, cx| cx.play(PlaybackCommand::Seek(0))),
    action("replay.end", "To the end", |_, cx| cx.play(PlaybackCommand::End)),
    action("replay.leave", "Return to now, or quit", |_, cx| match &cx.playback {
        Some(Playback { has_now: false, .. }) => cx.request(Request::Quit),
        _ => cx.play(PlaybackCommand::Now),
    }),
];

pub fn hints(playback: &Playback) -> Vec<Hint> {
    let mut hints = Vec::from_iter(playback.has_now.then_some(("replay.leave", "now")));
    hints.extend([
        ("replay.toggle", if playback.paused { "play" } else { "pause" }),
        ("replay.previous_stop", "last stop"),
        ("replay.next_stop", "next stop"),
        ("recording.search", "find"),
    ]);
    hints
}

impl Ide {
    pub(super) fn follow_playback(&mut self, cx: &Cx) {
        let recording = match cx.playback.as_ref().map(|playback| &playback.source) {
            Some(Source::Recorded(dir)) => Some(dir),
            _ => None,
        };
        // Panes know their rows by the numbers of events, which mean something else in another recording.
        if recording != self.travel.recording.as_ref() {
            (self.travel.recording, self.travel.has_told_damage, self.seen) = (recording.cloned(), false, 0);
            for &id in PaneId::ALL.iter().filter(|&&id| id != PaneId::Input) {
                self.panes[id as usize] = (panes::kind(id).new)();
            }
            self.panes = panes::profile::connected(std::mem::take(&mut self.panes).into_iter());
        }
        match &cx.playback {
            None if std::mem::take(&mut self.travel.left_input) => self.focus(PaneId::Input),
            None => {}
            Some(playback) => {
                self.travel.left_input |= self.layout.focus == PaneId::Input;
                if !playback.damage.is_empty() && !std::mem::replace(&mut self.travel.has_told_damage, true) {
                    self.flash(Level::Warning, playback.damage.join(" "));
                }
            }
        }
    }

    pub(super) fn draw_timeline(&mut self, area: Rect, buf: &mut Buffer, playback: &Playback, cx: &Cx) {
        self.travel.timeline = replay_bar::draw(area, buf, playback, cx);
    }

    /// At the right end of the rule above the input. It is no event, since the URL holds a secret.
    pub(super) fn draw_aside(&mut self, rule: Rect, buf: &mut Buffer, cx: &Cx) {
        let aside = match &cx.playback {
            Some(Playback { message: Some(message), .. }) => Some((message.clone(), cx.theme.warning)),
            Some(Playback { damage, .. }) if !damage.is_empty() => {
                Some(("incomplete".into(), cx.theme.warning))
            }
            Some(_) => None,
            None if cx.state.transcript.is_busy() && rule.width < 140 => None,
            None => cx.host.shared_at().map(|url| (format!("shared at {url}"), cx.theme.dim)),
        };
        if let Some((aside, style)) = aside {
            let aside = text::fit(&text::one_line(&aside), usize::from(rule.width) - 4);
            text::paint_right(
                buf,
                Rect { width: rule.width - 1, ..rule },
                &Line::styled(format!(" {aside} "), style),
            );
        }
    }

    /// Whether the timeline took it.
    pub(super) fn scrub(&mut self, kind: MouseEventKind, at: Position, cx: &mut Cx) -> bool {
        let TimeTravel { timeline, is_dragging, .. } = &mut self.travel;
        let Some(playback) = &cx.playback else { return false };
        *is_dragging = match kind {
            MouseEventKind::Down(MouseButton::Left) => timeline.contains(at),
            MouseEventKind::Drag(MouseButton::Left) => *is_dragging,
            _ => false,
        };
        if *is_dragging {
            let column = at.x.saturating_sub(timeline.x).min(timeline.width.saturating_sub(1));
            cx.play(replay_bar::click(column, timeline.width, playback));
        }
        *is_dragging
    }
}
