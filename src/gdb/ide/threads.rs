//! Pages of frames and of threads, and the choice among them.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail};

use crate::bus::Scope;
use crate::gdb::mi::Value;
use crate::gdb::mi::is_refusal;
use crate::gdb::{Debugger, Phase, frames, lock};
use crate::protocol::debug::Frame;
use crate::protocol::inspect::{FrameChoice, FramePage, Thread, ThreadPage};

/// How far out the program's own code is looked for in each thread.
const OWN_CODE_WITHIN: u32 = 15;
/// gdb gives the selected thread's id, in the radix that the person has set.
const CURRENT_THREAD: &str = "-data-evaluate-expression $_gthread";

/// Kept from gdb's announcements, since it takes long to list thousands.
#[derive(Default)]
pub(super) struct Ids {
    /// Each with the id of its thread group.
    announced: BTreeMap<u32, u32>,
    has_gaps: bool,
}

fn thread_id(evaluated: &Value) -> Option<u32> {
    let text = evaluated["value"].text()?;
    match (text.strip_prefix("0x"), text.starts_with('0')) {
        (Some(digits), _) => u32::from_str_radix(digits, 16).ok(),
        (None, is_octal) => u32::from_str_radix(text, if is_octal { 8 } else { 10 }).ok(),
    }
}

impl Debugger {
    pub(in crate::gdb) fn track_thread(&self, fields: &Value, is_born: bool) {
        let announced = &mut lock(&self.ide.thread_ids).announced;
        match fields["id"].number() {
            Some(id) if is_born => {
                _ = announced.insert(id, crate::gdb::mi::read_group_id(&fields["group-id"]))
            }
            Some(id) => _ = announced.remove(&id),
            None => {}
        }
    }

    /// gdb misses a process's end if it comes while gdb stops all the others.
    pub(in crate::gdb) fn lists_a_process_without_threads(&self) -> bool {
        let processes = self.status.borrow().processes.clone();
        let announced = &lock(&self.ide.thread_ids).announced;
        processes.len() > 1 && processes.iter().any(|(group, _)| !announced.values().any(|it| it == group))
    }

    pub(in crate::gdb) fn may_have_other_threads(&self) -> bool {
        let ids = lock(&self.ide.thread_ids);
        ids.has_gaps || ids.announced.len() > 1
    }

    /// Announcements may have been missed.
    pub(in crate::gdb) fn forget_threads(&self) {
        lock(&self.ide.thread_ids).has_gaps = true;
    }

    async fn thread_ids(&self, scope: &Scope) -> Result<Vec<u32>> {
        if let Ids { announced, has_gaps: false } = &*lock(&self.ide.thread_ids) {
            return Ok(announced.keys().copied().collect());
        }
        let listed = self.mi("-thread-list-ids", scope).await?.fields;
        let mut ids: Vec<u32> = listed["thread-ids"].values().filter_map(|id| id.number()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    pub(super) async fn frame_page(&self, levels: &Range<u32>, scope: &Scope) -> Result<FramePage> {
        let frames = match self.stack(levels.start as usize, levels.len(), scope).await {
            Err(error) if is_refusal(&error) => Vec::new(),
            frames => frames?,
        };
        Ok(FramePage { first: levels.start, is_last: frames.len() < levels.len(), frames })
    }

    pub(super) async fn thread_page(&self, places: &Range<u32>, scope: &Scope) -> Result<ThreadPage> {
        let ids = self.thread_ids(scope).await?;
        let first = (places.start as usize).min(ids.len());
        let page = &ids[first..ids.len().min(places.end as usize)];
        let ask = |id| {
            [format!("-thread-info {id}"), format!("-stack-list-frames --thread {id} 0 {OWN_CODE_WITHIN}")]
        };
        let mut commands = vec![CURRENT_THREAD.into()];
        commands.extend(page.iter().flat_map(ask).chain([CURRENT_THREAD.into()]));
        let level = self.context(scope).await?.frame.level;
        let mut replies =
            self.mi_all(&commands, scope).await?.into_iter().map(|it| it.unwrap_or_default().fields);
        let current = replies.next().as_ref().and_then(thread_id);
        let mut threads = Vec::new();
        for &id in page {
            let (info, stack) = (replies.next().unwrap_or_default(), replies.next().unwrap_or_default());
            let stack: Vec<Frame> = stack["stack"].items().iter().map(frames::parse).collect();
            let own = stack.iter().position(frames::is_own_code).unwrap_or(0);
            let name =
                info["threads"].items().first().and_then(|it| it["name"].owned().or(it["target-id"].owned()));
            threads.push(Thread {
                id,
                name: name.unwrap_or_default(),
                frame: stack.get(own).cloned().unwrap_or_default(),
                inside: own.checked_sub(1).map(|at| frames::short_function(&stack[at].function)),
            });
        }
        let now = replies.next().as_ref().and_then(thread_id);
        // Before gdb 12, `--thread` moves the selection.
        if let Some(id) = current.filter(|_| now != current && now.as_ref() == page.last()) {
            self.mi_all(&[format!("-thread-select {id}"), format!("-stack-select-frame {level}")], scope)
                .await?;
        }
        let selected = ids.iter().position(|id| Some(*id) == current).unwrap_or(0);
        Ok(ThreadPage { total: ids.len() as u32, selected: selected as u32, first: first as u32, threads })
    }

    fn require_stop(&self) -> Result<()> {
        match self.phase() {
            Phase::Stopped(_) => Ok(()),
            Phase::Running => bail!("The program is running. Interrupt it first."),
            _ => bail!("There is no stack until the program has started."),
        }
    }

    pub(super) async fn choose_frame(&self, choice: FrameChoice, scope: &Scope) -> Result<()> {
        // Each of a burst of keys starts from the frame that the one before it chose.
        let _in_turn = self.ide.choosing.lock().await;
        self.require_stop()?;
        let current = self.context(scope).await?.frame.level;
        let level = match choice {
            FrameChoice::Level(level) => level,
            FrameChoice::Callee => current.saturating_sub(1),
            FrameChoice::Caller => {
                current + self.frame_page(&(current + 1..current + 2), scope).await?.frames.len() as u32
            }
            FrameChoice::Outermost => {
                let _progress = scope.progress("Unwinding the stack");
                let depth: Option<u32> = self.mi("-stack-info-depth", scope).await?.fields["depth"].number();
                depth.context("gdb cannot unwind this stack.")?.saturating_sub(1)
            }
        };
        if level != current {
            self.echo(&format!("frame {level}"), scope);
            self.mi(&format!("-stack-select-frame {level}"), scope).await?;
            self.invalidate();
        }
        Ok(())
    }

    /// Goes to its innermost frame in the program's own code.
    pub(super) async fn choose_thread(&self, id: u32, scope: &Scope) -> Result<()> {
        let _in_turn = self.ide.choosing.lock().await;
        self.require_stop()?;
        self.echo(&format!("thread {id}"), scope);
        self.mi(&format!("-thread-select {id}"), scope).await?;
        let stack = self.stack(0, OWN_CODE_WITHIN as usize + 1, scope).await.unwrap_or_default();
        if let Some(own) = stack.iter().find(|frame| frames::is_own_code(frame)) {
            self.mi(&format!("-stack-select-frame {}", own.level), scope).await?;
        }
        self.invalidate();
        Ok(())
    }
}
