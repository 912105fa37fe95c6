//! Pages of frames and of threads, and the choice among them.

use std::ops::Range;

use anyhow::{Result, bail};

use crate::bus::Scope;
use crate::gdb::mi::{
    Evaluate, ListFrames, Refusal, Request, SelectFrame, SelectThread, StackDepth, ThreadInfo, read_integer,
};
use crate::gdb::{Debugger, Phase, frames};
use crate::program::own::is_own_code;
use crate::protocol::inspect::{FrameChoice, FramePage, Thread, ThreadPage};

/// Where the program's own code is looked for in each thread.
const INNER_FRAMES: Range<u32> = 0..16;

/// Each of a burst of keys starts from the frame that the one before it chose.
#[derive(Default)]
struct Choosing(tokio::sync::Mutex<()>);

pub(super) async fn frame_page(gdb: &Debugger, levels: &Range<u32>, scope: &Scope) -> Result<FramePage> {
    let frames = gdb.batch(ListFrames(levels.clone()), scope).await?.unwrap_or_default();
    Ok(FramePage { first: levels.start, is_last: frames.len() < levels.len(), frames })
}

pub(super) async fn thread_page(gdb: &Debugger, places: &Range<u32>, scope: &Scope) -> Result<ThreadPage> {
    let ids = gdb.thread_ids(scope).await?;
    let first = (places.start as usize).min(ids.len());
    let page = &ids[first..ids.len().min(places.end as usize)];
    let level = gdb.context(scope).await?.frame.level;
    let selected = || Evaluate("$_gthread".into()).with_users_styles();
    let questions: Vec<_> =
        page.iter().map(|&id| (ThreadInfo(id), ListFrames(INNER_FRAMES).in_thread(id))).collect();
    let (before, replies, after) = gdb.batch((selected(), questions, selected()), scope).await?;
    let mut threads = Vec::new();
    for (&id, (info, stack)) in page.iter().zip(replies) {
        let (info, stack) = (info.ok().flatten().unwrap_or_default(), stack.unwrap_or_default());
        let own = stack.iter().position(is_own_code).unwrap_or(0);
        threads.push(Thread {
            id,
            name: info.name.unwrap_or(info.target_id),
            frame: stack.get(own).cloned().unwrap_or_default(),
            inside: own.checked_sub(1).map(|at| frames::short_function(&stack[at].function)),
        });
    }
    let [before, after] = [before, after].map(|id| Some(read_integer(&id.ok()?)? as u32));
    // Before gdb 12, asking about a thread selects it.
    if let Some(id) = before.filter(|_| after != before && after.as_ref() == page.last()) {
        drop(gdb.batch((SelectThread(id), SelectFrame(level)), scope).await?);
    }
    let selected = ids.iter().position(|id| Some(*id) == before).unwrap_or(0);
    Ok(ThreadPage { total: ids.len() as u32, selected: selected as u32, first: first as u32, threads })
}

fn require_stop(gdb: &Debugger) -> Result<()> {
    match gdb.phase() {
        Phase::Stopped(_) => Ok(()),
        Phase::Running => bail!(Refusal::running()),
        _ => bail!("There is no stack until the program has started."),
    }
}

pub(super) async fn choose_frame(gdb: &Debugger, choice: FrameChoice, scope: &Scope) -> Result<()> {
    let choosing = gdb.extension::<Choosing>();
    let _in_turn = choosing.0.lock().await;
    require_stop(gdb)?;
    let current = gdb.context(scope).await?.frame.level;
    let level = match choice {
        FrameChoice::Level(level) => level,
        FrameChoice::Callee => current.saturating_sub(1),
        FrameChoice::Caller => {
            current + frame_page(gdb, &(current + 1..current + 2), scope).await?.frames.len() as u32
        }
        FrameChoice::Outermost => {
            let _progress = scope.progress("Unwinding the stack");
            gdb.request(StackDepth { up_to: None }, scope).await?.saturating_sub(1)
        }
    };
    if level != current {
        gdb.echo(&format!("frame {level}"), scope);
        gdb.request(SelectFrame(level), scope).await?;
        gdb.invalidate();
    }
    Ok(())
}

/// Goes to its innermost frame in the program's own code.
pub(super) async fn choose_thread(gdb: &Debugger, id: u32, scope: &Scope) -> Result<()> {
    let choosing = gdb.extension::<Choosing>();
    let _in_turn = choosing.0.lock().await;
    require_stop(gdb)?;
    gdb.echo(&format!("thread {id}"), scope);
    let (selected, stack) = gdb.batch((SelectThread(id), ListFrames(INNER_FRAMES)), scope).await?;
    selected?;
    if let Some(own) = stack.unwrap_or_default().iter().find(|frame| is_own_code(frame)) {
        gdb.request(SelectFrame(own.level), scope).await?;
    }
    gdb.invalidate();
    Ok(())
}
