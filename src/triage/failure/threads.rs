//! What each thread of a paused program is doing: running, or blocked in which system call.

use std::collections::HashMap;

use anyhow::Result;

use super::debuggee::Debuggee;
use super::stall::Wait;
use crate::exec::Command;
use crate::gdb::Hold;
use crate::gdb::mi::{FrameId, ListThreadGroups, ListThreads};
use crate::program::arch::signed;
use crate::program::kernel;
use crate::triage::scene::{MAX_FRAMES, Scene, calls};

#[derive(Clone, Copy)]
pub struct SystemCall {
    pub name: Option<&'static str>,
    pub arguments: [u64; 4],
}

#[derive(Clone)]
pub struct Thread {
    pub scene: Scene,
    /// The kernel's id for it.
    pub tid: u32,
    /// The one that it is blocked in.
    pub call: Option<SystemCall>,
}

impl SystemCall {
    pub fn is_endless_futex(self) -> bool {
        self.name == Some("futex") && self.arguments[3] == 0
    }

    /// Whether it ends by itself, as a sleep does.
    pub fn has_time_limit(self) -> bool {
        match self.name {
            Some("futex") => !self.is_endless_futex(),
            Some("poll") => (self.arguments[2] as i32) >= 0,
            Some("epoll_wait" | "epoll_pwait") => (self.arguments[3] as i32) >= 0,
            Some("ppoll" | "sigtimedwait") => self.arguments[2] != 0,
            Some(name) => {
                ["sleep", "select", "restart", "fsync", "timed"].iter().any(|part| name.contains(part))
            }
            None => true,
        }
    }
}

/// It takes a few round trips, however many threads there are.
pub async fn read(debuggee: &Debuggee) -> Result<Vec<Thread>> {
    let (listed, groups) = debuggee.ask((ListThreads, ListThreadGroups)).await?;
    let listed = listed?.all;
    let ids: Vec<_> = listed.iter().map(|thread| thread.id).collect();
    let first = debuggee.scene(ids.first().copied()).await?;
    let has_children = groups?.iter().filter(|group| group.pid.is_some()).count() > 1;
    let mut scenes = Vec::new();
    for (&id, frames) in ids.iter().zip(first.probe.frames(&ids, MAX_FRAMES as u32).await?) {
        // Another process may have other code at the same addresses.
        let other = Debuggee { cache: debuggee.cache.fork().await, ..debuggee.clone() };
        scenes.push(match id == first.thread {
            true => first.clone(),
            false if has_children => other.scene(Some(id)).await?,
            false => first.with_frames(id, frames),
        });
    }
    let calls = system_calls(&scenes, debuggee.gdb.hold() == Some(Hold::Started)).await?;
    let threads = listed.iter().zip(scenes).zip(calls).filter(|((_, scene), _)| !scene.frames.is_empty());
    Ok(threads.map(|((it, scene), call)| Thread { scene, tid: it.lwp().unwrap_or(it.id), call }).collect())
}

async fn system_calls(scenes: &[Scene], has_our_terminal: bool) -> Result<Vec<Option<SystemCall>>> {
    let Some((first, cpu)) = scenes.first().and_then(|first| Some((first, first.cpu?))) else {
        return Ok(vec![None; scenes.len()]);
    };
    let table = &cpu.system_calls;
    let names = [&[table.interrupted_number, table.number, table.result], &table.arguments[..4]].concat();
    let frames: Vec<_> = scenes.iter().map(|scene| FrameId { thread: scene.thread, level: 0 }).collect();
    let (mut calls, mut around) = (Vec::new(), HashMap::new());
    for (scene, registers) in scenes.iter().zip(first.probe.registers(&frames, &names).await?) {
        if let std::collections::hash_map::Entry::Vacant(unknown) = around.entry(scene.pc()) {
            unknown.insert(scene.read(scene.pc().wrapping_sub(4), 8).await?);
        }
        let (before, after) = around[&scene.pc()].split_at_checked(4).unwrap_or_default();
        let values: Vec<_> = registers.into_iter().map(Option::unwrap_or_default).collect();
        let [interrupted, number, result, arguments @ ..] = *values.first_chunk::<7>().unwrap_or(&[0; 7]);
        // The kernel has set it back to make the call again, or has left a code for that as the result.
        let is_rewound = cpu.link.is_some() && table.instructions.iter().any(|it| after.starts_with(it));
        let is_cut_short = table.instructions.iter().any(|it| before.ends_with(it))
            && kernel::is_interruption(signed(result, cpu.word));
        let name = table.name(if is_rewound { number } else { interrupted });
        // backtrail reads the program's terminal, so a write to that only waits its turn.
        let is_printing = has_our_terminal && name == Some("write") && matches!(arguments[0], 1 | 2);
        calls.push(((is_rewound || is_cut_short) && !is_printing).then_some(SystemCall { name, arguments }));
    }
    Ok(calls)
}

/// What a blocked thread has called, and on which file.
pub async fn waiting_in(debuggee: &Debuggee, thread: &Thread) -> Result<Wait> {
    let name = thread.call.and_then(|call| call.name);
    let mut descriptor = None;
    if let Some(number) =
        thread.call.filter(|_| name.is_some_and(kernel::takes_descriptor)).map(|call| call.arguments[0])
    {
        let gdb = &debuggee.gdb;
        let link = Command::program(["readlink", &format!("/proc/{}/fd/{number}", thread.tid)])
            .sudo(gdb.has_sudo())
            .quiet();
        let file = match gdb.hold() {
            Some(Hold::Started | Hold::Attached) => {
                gdb.target().run(link, &debuggee.scope).await?.stdout_text().trim_end().into()
            }
            _ => String::new(),
        };
        descriptor = Some((number, file));
    }
    Ok(Wait::Call {
        callee: calls::callee(&thread.scene, thread.scene.own().unwrap_or(0)).await?,
        name,
        descriptor,
    })
}
