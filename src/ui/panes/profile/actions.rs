//! What the keys do in the profile's panes.

use serde_json::{Value, json};

use super::explorer::Explorer;
use super::facet::{Direction, ProfilePane, with};
use super::flame::Flame;
use super::functions::{Functions, explore};
use super::lines::Lines;
use super::picture;
use super::treemap::Treemap;
use crate::config::ui::PaneId;
use crate::profile::{ROOT, units};
use crate::state::transcript::{Call, Content};
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Workspace};
use crate::ui::layers::dialog::Dialog;
use crate::ui::layers::picker::{Item, Picker};

pub const ACTIONS: &[Action] = &[
    action("profile.up", "To the frame or tile above", |ide, cx| step(Direction::Up, ide, cx)),
    action("profile.down", "To the frame or tile below", |ide, cx| step(Direction::Down, ide, cx)),
    action("profile.left", "To the frame or tile left", |ide, cx| step(Direction::Left, ide, cx)),
    action("profile.right", "To the frame or tile right", |ide, cx| step(Direction::Right, ide, cx)),
    action("profile.zoom_in", "Zoom to the frame or library", |ide, cx| match ide.subject() {
        PaneId::Treemap => _ = explore(ide, cx, Treemap::zoom_in),
        _ => _ = explore(ide, cx, |explorer| explorer.zoom = explorer.frame),
    }),
    action("profile.zoom_out", "Zoom out of the profile", |ide, cx| match ide.subject() {
        PaneId::Treemap => _ = explore(ide, cx, |explorer| explorer.library = None),
        _ => _ = explore(ide, cx, zoom_out),
    }),
    action("profile.invert", "Invert the flame graph", |ide, cx| _ = explore(ide, cx, Explorer::invert)),
    action("profile.search", "Search the profile", |_, cx| {
        cx.open(Dialog::new("Search for functions", |ide, cx, text| {
            explore(ide, cx, |explorer| {
                explorer.set_search(&text);
                explorer.matches().first().inspect(|&&first| explorer.select_function(first));
            });
        }));
    }),
    action("profile.next_match", "Next matching function", |ide, cx| go_to_match(true, ide, cx)),
    action("profile.previous_match", "Previous matching function", |ide, cx| go_to_match(false, ide, cx)),
    action("profile.thread", "Filter the profile by thread", pick_thread),
    action("profile.compare", "Compare with the last profile", |ide, cx| match cx.state.perf.earlier {
        Some(_) => ide.with(|pane: &mut ProfilePane<Flame>| {
            let mut session = pane.session.borrow_mut();
            session.follow(cx);
            session.is_comparing ^= true;
        }),
        None => cx.inform("There is only one profile. Change the program and record again, then compare."),
    }),
    action("profile.record", "Profile the program", |ide, cx| {
        ide.switch_layout("profile", cx);
        let arguments = last_arguments(cx);
        cx.call_tool("perf_record", arguments);
    }),
    action("profile.picture", "Show the heatmap as a picture", picture::open),
    action("profile.sort", "Sort by the next column", |ide, cx| {
        with(ide, cx, |table: &mut Functions, explorer| table.sort_by_next(explorer));
    }),
    action("profile.reverse", "Reverse the sort", |ide, cx| {
        _ = with(ide, cx, |table: &mut Functions, _| table.reverse())
    }),
    action("profile.next_line", "Next line with samples", |ide, cx| {
        with(ide, cx, |lines: &mut Lines, _| lines.next_warm_line(true));
    }),
    action("profile.previous_line", "Previous line with samples", |ide, cx| {
        with(ide, cx, |lines: &mut Lines, _| lines.next_warm_line(false));
    }),
];

/// Of the last recording that worked, which no call that the gate denied did.
fn last_arguments(cx: &Cx) -> Value {
    let worked = |call: &Call| call.name == "perf_record" && call.end.as_ref().is_some_and(|end| end.ok);
    let last = cx.state.transcript.entries.iter().rev().find_map(|entry| match &entry.content {
        Content::Call(call) if worked(call) => Some(call.arguments.clone()),
        _ => None,
    });
    last.unwrap_or_else(|| json!({}))
}

fn step(direction: Direction, ide: &mut dyn Workspace, cx: &mut Cx) {
    match ide.subject() {
        PaneId::Treemap => with(ide, cx, |treemap: &mut Treemap, explorer| treemap.step(direction, explorer)),
        _ => with(ide, cx, |flame: &mut Flame, explorer| flame.step(direction, explorer)),
    };
}

/// To the nearest caller that is wider, since any other would look the same.
fn zoom_out(explorer: &mut Explorer) {
    let tree = explorer.tree();
    let wider = tree
        .path(explorer.zoom)
        .into_iter()
        .rfind(|&it| tree.frame(it).cost != tree.frame(explorer.zoom).cost);
    explorer.zoom = wider.filter(|&it| tree.frame(it).cost != tree.total()).unwrap_or(ROOT);
}

fn go_to_match(is_forwards: bool, ide: &mut dyn Workspace, cx: &mut Cx) {
    let news = explore(ide, cx, |explorer| {
        let matches = explorer.matches();
        let count = Some(matches.len()).filter(|&count| count > 0)?;
        let at = matches.iter().position(|&it| it == explorer.function());
        let next = at.map_or(0, |at| (at + if is_forwards { 1 } else { count - 1 }) % count);
        explorer.select_function(matches[next]);
        Some(format!("Match {} of {count}", next + 1))
    });
    if let Some(news) = news {
        cx.inform(news.unwrap_or("No function matches a search.".into()));
    }
}

fn pick_thread(ide: &mut dyn Workspace, cx: &mut Cx) {
    let Some((revision, items)) = explore(ide, cx, |explorer| {
        let (profile, whole) = (&explorer.profile, explorer.profile.total());
        let threads = profile
            .thread_costs()
            .into_iter()
            .filter(|(id, _)| !profile.threads[*id as usize].name.is_empty());
        let item = |(id, cost)| Item {
            note: units::share(cost, whole),
            ..Item::new(profile.threads[id as usize].to_string(), Some(id))
        };
        (
            explorer.revision,
            [Item::new("All threads", None)].into_iter().chain(threads.map(item)).collect::<Vec<_>>(),
        )
    }) else {
        return;
    };
    if items.len() == 1 {
        return cx.inform("Folded stacks name no threads. Zoom to an outermost frame instead.");
    }
    cx.open(Picker::new("Thread", items, move |ide, cx, thread| {
        // A new profile may have come while the list was open.
        explore(ide, cx, |explorer| (explorer.revision == revision).then(|| explorer.set_thread(thread)));
    }));
}
