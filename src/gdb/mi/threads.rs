//! Requests about threads and processes.

use super::record::Value;
use super::request::{Command, request};
use super::stack::read_frame;
use crate::protocol::debug::Frame;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    /// gdb's number for it, across all processes.
    pub id: u32,
    /// Such as `Thread 0x7f3c (LWP 812)`.
    pub target_id: String,
    pub name: Option<String>,
    pub is_running: bool,
    /// The innermost one, or in the selected thread the selected one.
    pub frame: Option<Frame>,
}

impl Thread {
    /// The kernel's id for it.
    pub fn lwp(&self) -> Option<u32> {
        let id = self.target_id.trim_end_matches(')');
        let (_, digits) = id.rsplit_once("LWP ").or(id.rsplit_once("process ")).or(id.rsplit_once('.'))?;
        digits.parse().ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Threads<T> {
    pub selected: Option<u32>,
    pub all: Vec<T>,
}

impl Threads<Thread> {
    pub fn selected_thread(&self) -> Option<&Thread> {
        self.all.iter().find(|thread| Some(thread.id) == self.selected)
    }
}

/// It unwinds a frame of each, which takes long with thousands.
pub struct ListThreads;

request!(
    ListThreads => Threads<Thread>,
    |_| Command::new("-thread-info"),
    |done| Threads { selected: done.fields["current-thread-id"].number(), all: read_threads(&done.fields) }
);

/// `None` when there is no such thread.
pub struct ThreadInfo(pub u32);

request!(
    ThreadInfo => Option<Thread>,
    |it| Command::new("-thread-info").word(it.0),
    |done| read_threads(&done.fields).pop()
);

/// In rising order.
pub struct ListThreadIds;

request!(ListThreadIds => Threads<u32>, |_| Command::new("-thread-list-ids"), |done| {
    let mut all: Vec<u32> = done.fields["thread-ids"].values().filter_map(Value::number).collect();
    all.sort_unstable();
    Threads { selected: done.fields["current-thread-id"].number(), all }
});

pub struct SelectThread(pub u32);

request!(SelectThread, |it| Command::new("-thread-select").hex(it.0));

/// What the console calls an inferior: a program, with or without a process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadGroup {
    /// The number that `inferior N` takes.
    pub id: u32,
    pub pid: Option<u32>,
    pub executable: Option<String>,
    pub exit_code: Option<i32>,
}

pub struct ListThreadGroups;

request!(ListThreadGroups => Vec<ThreadGroup>, |_| Command::new("-list-thread-groups"), |done| {
    done.fields["groups"].items().iter().map(read_thread_group).collect()
});

pub fn read_thread_group(group: &Value) -> ThreadGroup {
    ThreadGroup {
        id: read_group_id(&group["id"]),
        pid: group["pid"].number(),
        executable: group["executable"].owned(),
        exit_code: i32::from_str_radix(group["exit-code"].str(), 8).ok(),
    }
}

pub fn read_group_id(id: &Value) -> u32 {
    id.str().trim_start_matches('i').parse().unwrap_or(0)
}

fn read_threads(fields: &Value) -> Vec<Thread> {
    let thread = |it: &Value| {
        Some(Thread {
            id: it["id"].number()?,
            target_id: it["target-id"].str().into(),
            name: it["name"].owned(),
            is_running: it["state"].str() == "running",
            frame: it["frame"].is_present().then(|| read_frame(&it["frame"])),
        })
    };
    fields["threads"].items().iter().filter_map(thread).collect()
}
