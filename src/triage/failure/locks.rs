//! The wait-for graph: which thread waits for which.

use std::collections::HashMap;

use anyhow::Result;

use super::debuggee::Debuggee;
use super::stall::{Holder, Wait, Waiter};
use super::symptom::{Failure, Symptom};
use super::threads::{self, Thread};
use crate::program::libc::{
    JOIN_REACH, MUSL_JOIN_OFFSET, MUTEX_OWNER, RWLOCK_FUTEXES, RWLOCK_WRITER, thread_ids,
};
use crate::triage::evidence::Lock;
use crate::triage::scene::{Scene, calls, naming};

/// A lock is often the first member of something, or lies just inside a wrapper.
const WRAPPER_BYTES: u64 = 16;

/// Threads are named by the kernel's ids.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    Lock { address: u64, holder: Option<u32> },
    Join(u32),
}

pub struct Graph {
    /// For each thread.
    edges: Vec<Option<Edge>>,
    indices: HashMap<u32, usize>,
    /// Every thread waits on a futex without a time limit.
    is_all_asleep: bool,
}

impl Edge {
    fn on(self) -> Option<u32> {
        match self {
            Self::Lock { holder, .. } => holder,
            Self::Join(joined) => Some(joined),
        }
    }
}

impl Graph {
    pub fn new(threads: impl IntoIterator<Item = (u32, Option<Edge>)>, is_all_asleep: bool) -> Self {
        let (tids, edges): (Vec<_>, _) = threads.into_iter().unzip();
        Self { edges, indices: tids.into_iter().zip(0..).collect(), is_all_asleep }
    }

    pub async fn of(threads: &[Thread]) -> Result<Self> {
        let mut edges = Vec::new();
        for thread in threads {
            edges.push((thread.tid, edge_of(thread, threads).await?));
        }
        Ok(Self::new(
            edges,
            threads.iter().all(|thread| thread.call.is_some_and(|call| call.is_endless_futex())),
        ))
    }

    /// The thread that this one waits for, which is then the more telling.
    pub fn next(&self, index: usize) -> Option<usize> {
        self.indices.get(&self.edges[index]?.on()?).copied()
    }

    /// The threads that can never go on, each waiting for the next.
    pub fn stuck(&self) -> Option<Vec<usize>> {
        let all = 0..self.edges.len();
        let at_locks = || all.clone().filter(|&index| matches!(self.edges[index], Some(Edge::Lock { .. })));
        let chain = |start: usize| {
            let mut chain = vec![start];
            while let Some(next) = self.next(chain[chain.len() - 1]).filter(|next| !chain.contains(next)) {
                chain.push(next);
            }
            chain
        };
        let is_cycle = |chain: &Vec<usize>| self.next(chain[chain.len() - 1]) == Some(chain[0]);
        let is_orphaned =
            |index: &usize| self.edges[*index].and_then(Edge::on).is_some() && self.next(*index).is_none();
        (at_locks().chain(all.clone()).map(chain).find(is_cycle))
            .or_else(|| at_locks().find(is_orphaned).map(chain))
            .or_else(|| at_locks().next().filter(|_| self.is_all_asleep).map(chain))
    }

    pub async fn deadlock(&self, debuggee: &Debuggee, threads: &[Thread]) -> Result<Option<Failure>> {
        let Some(stuck) = self.stuck() else { return Ok(None) };
        let mut waiters = Vec::new();
        for &index in &stuck {
            let (scene, next) =
                (&threads[index].scene, self.next(index).map(|next| threads[next].scene.thread));
            let wait = match (self.edges[index], next) {
                (Some(Edge::Lock { address, holder }), _) => {
                    let holder =
                        next.map(Holder::Thread).or(holder.map(Holder::Gone)).unwrap_or(Holder::Unknown);
                    Wait::Lock { lock: Lock { address, name: lock_name(scene, address).await? }, holder }
                }
                (Some(Edge::Join(_)), Some(next)) => Wait::Join(next),
                _ => threads::waiting_in(debuggee, &threads[index]).await?,
            };
            waiters.push(Waiter { scene: scene.clone(), site: calls::own_site(scene).await?, wait });
        }
        Failure::at(&threads[stuck[0]].scene, Symptom::Deadlock(waiters), None).await.map(Some)
    }
}

async fn edge_of(thread: &Thread, threads: &[Thread]) -> Result<Option<Edge>> {
    let Some(call) = thread.call.filter(|call| call.is_endless_futex()) else { return Ok(None) };
    let (scene, futex) = (&thread.scene, call.arguments[0]);
    let has_frame = |part: &str| scene.frames.iter().take(4).any(|frame| frame.function.contains(part));
    if has_frame("pthread_cond") {
        return Ok(None);
    }
    let tid_at = async |address: u64| {
        anyhow::Ok(scene.word(address, 4).await?.map(|tid| tid as u32).filter(|&tid| tid != 0))
    };
    let is_known = |tid: &u32| threads.iter().any(|thread| thread.tid == *tid);
    let callee = calls::callee(scene, scene.own().unwrap_or(0)).await?.unwrap_or_default();
    let is_in = |part: &str| callee.contains(part) || has_frame(part);
    if is_in("pthread_mutex_lock") || is_in("mtx_lock") {
        // Only glibc notes the holder of a plain mutex.
        let is_glibc =
            scene.word_size() == 8 && !scene.maps.has_library("ld-musl") && !has_frame("__timedwait");
        return Ok(Some(Edge::Lock {
            address: futex,
            holder: tid_at(futex + MUTEX_OWNER).await?.filter(|_| is_glibc),
        }));
    }
    if is_in("pthread_rwlock") {
        for address in
            RWLOCK_FUTEXES.map(|offset| futex - offset).into_iter().filter(|address| address % 8 == 0)
        {
            let holder = tid_at(address + RWLOCK_WRITER).await?.filter(is_known);
            if holder.is_some() || futex - address == RWLOCK_FUTEXES[0] {
                return Ok(Some(Edge::Lock { address, holder }));
            }
        }
    }
    if ["lock_contended", "write_contended", "read_contended"].iter().any(|name| scene.has_frame(name)) {
        return Ok(Some(Edge::Lock { address: futex, holder: guard_holder(threads, futex).await? }));
    }
    // The kernel clears a thread's id when it ends, and that word is what a join waits on.
    let is_other = |tid: &u32| is_known(tid) && *tid != thread.tid;
    if let Some(tid) = tid_at(futex).await?.filter(is_other) {
        return Ok(Some(Edge::Join(tid)));
    }
    // musl, and glibc since 2.43, wait on another word of the thread's record.
    if is_in("pthread_join")
        && let Some(tid) = tid_at(futex.wrapping_sub(MUSL_JOIN_OFFSET)).await?.filter(is_other)
    {
        return Ok(Some(Edge::Join(tid)));
    }
    if is_in("sem_wait") {
        return Ok(None);
    }
    let start = futex.saturating_sub(JOIN_REACH) & !7;
    let record = scene.read(start, JOIN_REACH).await?;
    Ok(thread_ids(start, &record).next().filter(is_other).map(Edge::Join))
}

/// Rust's locks do not record their holder, but its guard is a local variable that points to the lock.
async fn guard_holder(threads: &[Thread], futex: u64) -> Result<Option<u32>> {
    for Thread { scene, tid, .. } in threads {
        for own in scene.own_frames() {
            let variables = scene.probe.variables(scene.at(own)).await?;
            for guard in variables
                .iter()
                .filter(|it| it.type_name.as_ref().is_some_and(|name| name.contains("Guard<")))
            {
                let Some(address) = naming::datum(scene, own, &guard.name).await?.and_then(|it| it.address)
                else {
                    continue;
                };
                for word in [address, address + 8] {
                    if scene.word(word, 8).await?.is_some_and(|lock| futex.wrapping_sub(lock) < WRAPPER_BYTES)
                    {
                        return Ok(Some(*tid));
                    }
                }
            }
        }
    }
    Ok(None)
}

/// The expression with which `line` of the frame's function locks the lock at `address`.
pub async fn locked_on(scene: &Scene, frame: usize, line: u32, address: u64) -> Result<Option<String>> {
    let Some((source, _)) = scene.source_of(&scene.place(frame)).await? else { return Ok(None) };
    let calls = source.calls(line..=line).into_iter().filter(|call| !call.name.contains("unlock"));
    let mentions =
        calls.flat_map(|call| call.arguments).flat_map(|it| source.mentions_in(&it).into_iter().next());
    let is_it = |it: &naming::Named| {
        it.datum
            .target()
            .or(it.datum.address)
            .is_some_and(|start| address.wrapping_sub(start) < WRAPPER_BYTES)
    };
    Ok(naming::evaluate(scene, frame, mentions.collect())
        .await?
        .into_iter()
        .find(is_it)
        .map(|it| it.datum.expr))
}

async fn lock_name(scene: &Scene, address: u64) -> Result<Option<String>> {
    if let Some(symbol) = scene.probe.symbol(scene.at(0), address).await?.filter(|symbol| symbol.offset == 0)
    {
        return Ok(Some(symbol.name));
    }
    let own = scene.own().unwrap_or(0);
    locked_on(scene, own, scene.frames[own].line.unwrap_or(0), address).await
}
