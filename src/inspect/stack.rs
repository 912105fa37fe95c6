//! Pages of frames, and the choice of a frame or a thread.

use std::ops::Range;

use anyhow::{Result, bail};

use crate::bus::Scope;
use crate::gdb::mi::{ListFrames, Refusal, SelectFrame, SelectThread, StackDepth};
use crate::gdb::{Debugger, Phase};
use crate::program::own::is_own_code;
use crate::protocol::inspect::{FrameChoice, FramePage};

/// Where the program's own code is looked for in each thread.
pub(super) const INNER_FRAMES: Range<u32> = 0..16;

/// Each of a burst of keys starts from the frame that the one before it chose.
#[derive(Default)]
struct Choosing(tokio::sync::Mutex<()>);

pub(super) async fn frame_page(gdb: &Debugger, levels: &Range<u32>, scope: &Scope) -> Result<FramePage> {
    let frames = gdb.batch(ListFrames(levels.clone()), scope).await?.unwrap_or_default();
    Ok(FramePage { first: levels.start, is_last: frames.len() < levels.len(), frames })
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
