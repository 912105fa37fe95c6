//! The wait-for graph: which thread waits for which, and where each lock was taken.

use anyhow::Result;

use super::hang::Thread;
use super::probe::{Probe, line_location};
use super::scene::Scene;
use super::{Diagnosis, hang};
use crate::parse::fault::short_name;
use crate::protocol::triage::{Kind, Report, Site};

/// In glibc's 64-bit structures.
const MUTEX_OWNER: u64 = 8;
const RWLOCK_WRITER: u64 = 24;
const RWLOCK_FUTEXES: [u64; 2] = [8, 12];
/// A lock is often the first member of something, or lies just inside a wrapper.
const WRAPPER_BYTES: u64 = 16;
const MAX_CLAUSES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Lock { address: u64, holder: Option<u32> },
    Join { joined: u32 },
}

impl Wait {
    fn on(self) -> Option<u32> {
        match self {
            Self::Lock { holder, .. } => holder,
            Self::Join { joined } => Some(joined),
        }
    }
}

pub struct Graph<'a> {
    threads: &'a [Thread],
    /// For each thread.
    waits: Vec<Option<Wait>>,
}

impl<'a> Graph<'a> {
    pub async fn of(probe: &Probe, threads: &'a [Thread]) -> Result<Self> {
        let mut waits = Vec::new();
        for thread in threads {
            waits.push(wait_of(probe, thread, threads).await?);
        }
        Ok(Self { threads, waits })
    }

    fn next(&self, index: usize) -> Option<usize> {
        let tid = self.waits[index]?.on()?;
        self.threads.iter().position(|thread| thread.tid == tid)
    }

    /// Whether the thread only waits for another one, which is then the more telling.
    pub fn is_follower(&self, index: usize) -> bool {
        self.next(index).is_some()
    }

    /// The threads that can never go on, each waiting for the next.
    fn stuck(&self) -> Option<Vec<usize>> {
        let all = 0..self.threads.len();
        let is_lock = |index: &usize| matches!(self.waits[*index], Some(Wait::Lock { .. }));
        let chain = |start: usize| {
            let mut chain = vec![start];
            while let Some(next) = self.next(chain[chain.len() - 1]).filter(|next| !chain.contains(next)) {
                chain.push(next);
            }
            chain
        };
        let is_cycle = |chain: &Vec<usize>| self.next(chain[chain.len() - 1]) == Some(chain[0]);
        let is_orphaned =
            |index: &usize| self.waits[*index].and_then(Wait::on).is_some() && self.next(*index).is_none();
        let nothing_can_wake =
            self.threads.iter().all(|thread| thread.call.is_some_and(|call| call.is_endless_futex()));
        let starts = all.clone().filter(is_lock).chain(all.clone());
        (starts.map(chain).find(is_cycle))
            .or_else(|| all.clone().filter(is_lock).find(is_orphaned).map(chain))
            .or_else(|| all.clone().find(is_lock).filter(|_| nothing_can_wake).map(chain))
    }

    pub async fn deadlock(&self, probe: &Probe) -> Result<Option<Diagnosis>> {
        let Some(stuck) = self.stuck() else { return Ok(None) };
        let mut report = Report::new(Kind::Deadlock, "");
        let (mut clauses, mut waiting) = (Vec::new(), Vec::new());
        for &index in &stuck {
            let (thread, holder) =
                (&self.threads[index], self.next(index).map(|holder| &self.threads[holder]));
            let name = |thread: &Thread| format!("thread {}", thread.scene.thread);
            let what = match self.waits[index] {
                Some(Wait::Lock { address, holder: tid }) => {
                    let lock = lock_name(probe, &thread.scene, address).await?;
                    if holder.is_none() {
                        for site in other_takers(probe, &thread.scene, address).await? {
                            report.relate("takes-lock", site, "going by the source");
                        }
                    }
                    if let Some(holder) = holder {
                        let site =
                            acquisition(probe, &holder.scene, address, holder.tid == thread.tid).await?;
                        if let Some(site) = site.or(holder.scene.own_site(probe).await?) {
                            report.relate("holds-lock", site, format!("{} holds {lock}", name(holder)));
                        }
                    }
                    match (holder, tid) {
                        (Some(holder), _) if holder.tid == thread.tid => {
                            format!("for {lock}, which it holds itself")
                        }
                        (Some(holder), _) => format!("for {lock}, which {} holds", name(holder)),
                        (None, Some(tid)) => {
                            format!("for {lock}, whose holder (LWP {tid}) is not in this process any more")
                        }
                        (None, None) => format!("for {lock}, and no thread is left that could release it"),
                    }
                }
                Some(Wait::Join { .. }) => format!("for {} to end", holder.map_or("a thread".into(), name)),
                None => format!("in {}", hang::waiting_in(probe, thread).await?),
            };
            clauses.push(format!("{} waits {what}", name(thread)));
            waiting.extend(
                thread
                    .scene
                    .own_site(probe)
                    .await?
                    .map(|site| (site, format!("{} waits {what}", name(thread)))),
            );
        }
        waiting.into_iter().skip(1).for_each(|(site, note)| report.relate("waits", site, note));
        report.summary = clauses.remove(0);
        let mut diagnosis = Diagnosis::at(probe, &self.threads[stuck[0]].scene, report, None).await?;
        for clause in clauses.iter().take(MAX_CLAUSES) {
            diagnosis.report.summary += &format!(" In turn, {clause}.");
        }
        diagnosis.report.facts.extend(
            (clauses.len() > MAX_CLAUSES).then(|| format!("{} threads are in the chain.", stuck.len())),
        );
        Ok(Some(diagnosis))
    }
}

async fn wait_of(probe: &Probe, thread: &Thread, threads: &[Thread]) -> Result<Option<Wait>> {
    let Some(call) = thread.call.filter(|call| call.number.is_none() || call.is_endless_futex()) else {
        return Ok(None);
    };
    let (scene, futex) = (&thread.scene, call.arguments[0]);
    let tid_at = async |address: u64| {
        anyhow::Ok(probe.word(scene.at(0), address, 4).await?.map(|tid| tid as u32).filter(|&tid| tid != 0))
    };
    let is_known = |tid: &u32| threads.iter().any(|thread| thread.tid == *tid);
    let callee = scene.callee(probe, scene.own().unwrap_or(0)).await?.unwrap_or_default();
    let is_in = |part: &str| {
        callee.contains(part) || scene.frames.iter().take(4).any(|frame| frame.function.contains(part))
    };
    if is_in("pthread_mutex_lock") || is_in("mtx_lock") {
        return Ok(Some(Wait::Lock { address: futex, holder: tid_at(futex + MUTEX_OWNER).await? }));
    }
    if is_in("pthread_rwlock") {
        for address in
            RWLOCK_FUTEXES.map(|offset| futex - offset).into_iter().filter(|address| address % 8 == 0)
        {
            let holder = tid_at(address + RWLOCK_WRITER).await?.filter(is_known);
            if holder.is_some() || futex - address == RWLOCK_FUTEXES[0] {
                return Ok(Some(Wait::Lock { address, holder }));
            }
        }
    }
    if scene.has_frame("lock_contended")
        || scene.has_frame("write_contended")
        || scene.has_frame("read_contended")
    {
        return Ok(Some(Wait::Lock { address: futex, holder: guard_holder(probe, threads, futex).await? }));
    }
    // The kernel clears a thread's id when it ends, and that word is what a join waits on.
    let joined = tid_at(futex).await?.filter(|tid| is_known(tid) && *tid != thread.tid);
    Ok(joined.map(|joined| Wait::Join { joined }))
}

/// Rust's locks do not record their holder, but its guard is a local variable that points to the lock.
async fn guard_holder(probe: &Probe, threads: &[Thread], futex: u64) -> Result<Option<u32>> {
    for thread in threads {
        let mut next = 0;
        while let Some(own) = thread.scene.own_from(next) {
            let at = thread.scene.at(own);
            for (name, _) in
                probe.variables(at).await?.iter().filter(|(_, type_name)| type_name.contains("Guard<"))
            {
                let Some(guard) = probe.address_of(at, name).await? else { continue };
                for word in [guard, guard + 8] {
                    if probe
                        .word(at, word, 8)
                        .await?
                        .is_some_and(|lock| futex.wrapping_sub(lock) < WRAPPER_BYTES)
                    {
                        return Ok(Some(thread.tid));
                    }
                }
            }
            next = own + 1;
        }
    }
    Ok(None)
}

/// The expression on `line` of frame `frame` that means the lock at `address`.
async fn lock_on_line(
    probe: &Probe,
    scene: &Scene,
    frame: usize,
    line: u32,
    address: u64,
) -> Result<Option<String>> {
    let Some((source, _)) = scene.source(probe, frame).await? else { return Ok(None) };
    let calls = source
        .statement(line)
        .calls()
        .into_iter()
        .filter(|call| call.line == line && !call.name.contains("unlock"));
    for operand in calls.flat_map(|call| call.receiver.into_iter().chain(call.arguments)) {
        let operand = operand.trim_start_matches('&');
        let Some(datum) = probe.datum(scene.at(frame), operand).await? else { continue };
        if datum.target().or(datum.address).is_some_and(|start| address.wrapping_sub(start) < WRAPPER_BYTES) {
            return Ok(Some(operand.into()));
        }
    }
    Ok(None)
}

async fn lock_name(probe: &Probe, scene: &Scene, address: u64) -> Result<String> {
    if let Some((symbol, 0)) = probe.symbol(scene.at(0), address).await? {
        return Ok(format!("`{symbol}`"));
    }
    if let Some(own) = scene.own()
        && let Some(name) =
            lock_on_line(probe, scene, own, scene.frames[own].line.unwrap_or(0), address).await?
    {
        return Ok(format!("`{name}` ({address:#x})"));
    }
    Ok(format!("the lock at {address:#x}"))
}

/// The nearest line above where the holder is, in any of its own frames, that locks the lock at `address`.
async fn acquisition(
    probe: &Probe,
    scene: &Scene,
    address: u64,
    is_waiting_for_it: bool,
) -> Result<Option<Site>> {
    let mut next = 0;
    while let Some(own) = scene.own_from(next) {
        let site = scene.site(probe, own).await?;
        if let Some((source, line)) = scene.source(probe, own).await? {
            let body = source.function(&short_name(&site.function), line).and_then(|it| it.body.0.first());
            // A lambda or a closure has no definition by name.
            let first = body.map_or(line.saturating_sub(20), |brace| brace.line);
            let last = line - u32::from(is_waiting_for_it && next == 0);
            for line in (first..=last).rev() {
                let locks = source.code(line).is_some_and(|code| code.to_lowercase().contains("lock"));
                if locks && lock_on_line(probe, scene, own, line, address).await?.is_some() {
                    return probe.with_code(Site { line: Some(line), ..site }).await.map(Some);
                }
            }
        }
        next = own + 1;
    }
    Ok(None)
}

/// The other lines of the waiter's file that lock something of the same name. One of them has left it locked.
async fn other_takers(probe: &Probe, scene: &Scene, address: u64) -> Result<Vec<Site>> {
    let Some(own) = scene.own() else { return Ok(Vec::new()) };
    let Some((source, line)) = scene.source(probe, own).await? else { return Ok(Vec::new()) };
    let Some(lock) = lock_on_line(probe, scene, own, line, address).await? else { return Ok(Vec::new()) };
    let member = |expr: &str| expr.rsplit(['.', '>', '&']).next().map(str::to_owned);
    let mut sites = Vec::new();
    for call in source
        .calls()
        .into_iter()
        .filter(|call| call.line != line && call.name.ends_with("lock") && !call.name.contains("unlock"))
    {
        if sites.len() < Report::MAX_RELATED
            && call.receiver.iter().chain(&call.arguments).any(|it| member(it) == member(&lock))
        {
            let file = scene.frames[own].file.as_deref().unwrap_or_default();
            for frame in probe.locate(&line_location(file, call.line)).await?.iter().take(1) {
                sites.push(probe.with_code(frame.into()).await?);
            }
        }
    }
    Ok(sites)
}
