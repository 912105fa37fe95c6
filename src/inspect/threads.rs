//! Pages of the list of threads, in which those with the same stack share a row.

use std::ops::Range;

use anyhow::Result;
use tokio::sync::Mutex;

use super::stack::INNER_FRAMES;
use crate::bus::Scope;
use crate::gdb::mi::{
    Error, Evaluate, ListFrames, Request, SelectFrame, SelectThread, ThreadInfo, read_integer,
};
use crate::gdb::python::{self, Module};
use crate::gdb::{Debugger, frames};
use crate::program::own::is_own_code;
use crate::protocol::inspect::{Thread, ThreadPage, ThreadRole};

static THREADS: Module = python::module!("pane_threads", []);

python::functions! {
    in THREADS;
    fn groups() -> Vec<Vec<u32>>;
}

/// The groups, with the count of moves at which they were found.
#[derive(Default)]
struct Known(Mutex<Option<(u64, Vec<Vec<u32>>)>>);

/// The ids of the threads that have the same stack. Without Python each stands alone.
async fn thread_groups(gdb: &Debugger, scope: &Scope) -> Result<Vec<Vec<u32>>> {
    let (known, moves) = (gdb.extension::<Known>(), gdb.status().borrow().moves);
    let mut known = known.0.lock().await;
    if let Some((_, groups)) = known.as_ref().filter(|(at, _)| *at == moves) {
        return Ok(groups.clone());
    }
    let alone: Vec<_> = gdb.thread_ids(scope).await?.into_iter().map(|id| vec![id]).collect();
    if alone.len() < 2 {
        return Ok(alone);
    }
    let found = match gdb.python(groups(), scope).await {
        Err(Error::Refused(_)) => alone,
        found => found?,
    };
    Ok(known.insert((moves, found)).1.clone())
}

/// `unfolded` has the first thread of each group whose members are listed.
fn rows(groups: &[Vec<u32>], unfolded: &[u32]) -> Vec<(u32, ThreadRole)> {
    let mut rows = Vec::new();
    for group in groups {
        match group[..] {
            [] => {}
            [id] => rows.push((id, ThreadRole::Alone)),
            [first, ..] => {
                let is_unfolded = unfolded.contains(&first);
                rows.push((first, ThreadRole::Group { size: group.len() as u32, is_unfolded }));
                rows.extend(group.iter().filter(|_| is_unfolded).map(|&id| (id, ThreadRole::Member)));
            }
        }
    }
    rows
}

pub(super) async fn thread_page(
    gdb: &Debugger,
    places: &Range<u32>,
    unfolded: &[u32],
    scope: &Scope,
) -> Result<ThreadPage> {
    let groups = thread_groups(gdb, scope).await?;
    let rows = rows(&groups, unfolded);
    let first = (places.start as usize).min(rows.len());
    let page = &rows[first..rows.len().min(places.end as usize)];
    let level = gdb.context(scope).await?.frame.level;
    let selected = || Evaluate("$_gthread".into()).with_users_styles();
    let questions: Vec<_> =
        page.iter().map(|&(id, _)| (ThreadInfo(id), ListFrames(INNER_FRAMES).in_thread(id))).collect();
    let (before, replies, after) = gdb.batch((selected(), questions, selected()), scope).await?;
    let mut threads = Vec::new();
    for (&(id, role), (info, stack)) in page.iter().zip(replies) {
        let (info, stack) = (info.ok().flatten().unwrap_or_default(), stack.unwrap_or_default());
        let own = stack.iter().position(is_own_code).unwrap_or(0);
        threads.push(Thread {
            id,
            name: info.name.unwrap_or(info.target_id),
            frame: stack.get(own).cloned().unwrap_or_default(),
            inside: own.checked_sub(1).map(|at| frames::short_function(&stack[at].function)),
            role,
        });
    }
    let [before, after] = [before, after].map(|id| Some(read_integer(&id.ok()?)? as u32));
    // Before gdb 12, asking about a thread selects it.
    if let Some(id) = before.filter(|_| after != before && after == page.last().map(|(id, _)| *id)) {
        drop(gdb.batch((SelectThread(id), SelectFrame(level)), scope).await?);
    }
    let head = groups.iter().find(|group| before.is_some_and(|id| group.contains(&id))).map(|group| group[0]);
    let row_of = |wanted| rows.iter().rposition(|(id, _)| Some(*id) == wanted);
    Ok(ThreadPage {
        total: rows.len() as u32,
        count: groups.iter().map(Vec::len).sum::<usize>() as u32,
        selected: row_of(before).or(row_of(head)).unwrap_or(0) as u32,
        first: first as u32,
        threads,
    })
}
