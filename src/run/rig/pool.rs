//! Shares runs out among the workers.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};

use super::attempt::{Attempt, Outcome};
use super::worker::{Setup, Worker};
use crate::bus::Scope;
use crate::exec::{Command, lock};
use crate::gdb::Debugger;
use crate::gdb::code::ShowCpu;
use crate::program::arch::Cpu;
use crate::protocol::footprint::Obstacle;
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;
use crate::run::runner::Runner;

const MAX_WORKERS: usize = 16;
/// A worker takes about this long to start, so less work is left to the first.
const WORTH_SHARING: Duration = Duration::from_millis(600);
/// How much work a worker is given at once, which is also how late it may notice a deadline.
const SHARE: Duration = Duration::from_millis(250);
const MAX_SHARE: usize = 200;
const MAX_SHARE_BYTES: usize = 96 << 10;

pub struct Rig<'a> {
    runner: &'a Runner,
    run: Invocation,
    scope: Scope,
    pub(super) cpu: &'static Cpu,
    setup: Setup,
    workers: Vec<Worker>,
    is_widened: bool,
    /// The file whose symbols the first worker has.
    loaded: String,
    /// How long a run has lately taken.
    pace: Duration,
    starts: Arc<AtomicU32>,
}

impl<'a> Rig<'a> {
    /// Every run finds the files as the real run of `run` did.
    pub async fn open(runner: &'a Runner, run: &Invocation, scope: &Scope) -> Result<Self> {
        let worker = Worker::start(runner, run, scope).await?;
        Box::pin(worker.gdb.load(&Subject::Program(run.clone()), scope)).await?;
        let cpu = worker.gdb.request(ShowCpu, scope).await?;
        let (cpu, mutator) = cpu
            .and_then(|cpu| Some((cpu, cpu.mutator.as_ref()?)))
            .context("backtrail cannot change this CPU's instructions. It can on x86-64 and AArch64.")?;
        Ok(Self {
            runner,
            run: run.clone(),
            scope: scope.clone(),
            cpu,
            setup: Setup { trap: mutator.trap, ..Setup::default() },
            loaded: worker.gdb.executable().unwrap_or_default(),
            workers: vec![worker],
            is_widened: false,
            pace: Duration::from_millis(20),
            starts: runner.contained_starts.clone(),
        })
    }

    /// What each outcome's output is held against.
    pub fn expect(&mut self, output: &[u8]) {
        (self.setup.expected, self.setup.version) = (output.into(), self.setup.version + 1);
    }

    pub(super) fn set_traps(&mut self, traps: Vec<(Arc<str>, Vec<u64>)>) {
        (self.setup.traps, self.setup.version) = (traps, self.setup.version + 1);
    }

    /// A gdb that has the symbols of `module`.
    pub(super) async fn reader_of(&mut self, module: &str) -> Result<Arc<Debugger>> {
        let gdb = self.workers[0].gdb.clone();
        if self.loaded != module {
            Box::pin(gdb.load(&Subject::Program(Invocation::new(module, Vec::new())), &self.scope)).await?;
            self.loaded = module.into();
        }
        Ok(gdb)
    }

    /// The first `max_bytes` of a file, as the runs find it.
    pub async fn read_file(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>> {
        let sandbox = &self.workers[0].sandbox;
        sandbox.reset(&self.scope).await?;
        sandbox.target().read_file(path, max_bytes, &self.scope).await
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.scope
    }

    pub async fn run_one(&mut self, attempt: Attempt) -> Result<Outcome> {
        self.starts.fetch_add(1, Ordering::Relaxed);
        let outcome = self.workers[0].run(&self.setup, &[attempt], &self.scope).await?.pop();
        outcome.context("The rig gave no outcome.")
    }

    /// What is likely to have got in the way of the last `run_one`.
    pub async fn obstacle(&self, outcome: &Outcome) -> Result<Option<Obstacle>> {
        self.workers[0].sandbox.obstacle(&outcome.output, &self.scope).await
    }

    /// The outcomes of as many of the attempts, from the first on, as were begun before `deadline`.
    pub async fn run(&mut self, attempts: &[Attempt], deadline: Instant) -> Result<Vec<Outcome>> {
        if self.pace * attempts.len() as u32 > WORTH_SHARING && !std::mem::replace(&mut self.is_widened, true)
        {
            self.widen().await?;
        }
        let (next, done, pace) = (AtomicUsize::new(0), Mutex::new(Vec::new()), Mutex::new(self.pace));
        let (count, Self { setup, scope, starts, workers, .. }) = (self.workers.len(), &mut *self);
        let (next, done, pace, setup, scope, starts) = (&next, &done, &pace, &*setup, &*scope, &*starts);
        let work = workers.iter_mut().map(|worker| async move {
            while Instant::now() < deadline {
                let first = next.load(Ordering::Relaxed);
                let share = share(&attempts[first..], *lock(pace), count);
                if share.is_empty() {
                    break;
                }
                // The workers take turns within one task, so none has come between.
                next.store(first + share.len(), Ordering::Relaxed);
                starts.fetch_add(share.len() as u32, Ordering::Relaxed);
                let began = Instant::now();
                let outcomes = worker.run(setup, share, scope).await?;
                *lock(pace) = began.elapsed() / share.len() as u32;
                lock(done).push((first, outcomes));
            }
            anyhow::Ok(())
        });
        try_join_all(work.collect::<Vec<_>>()).await?;
        self.pace = *lock(pace);
        let mut done = std::mem::take(&mut *lock(done));
        done.sort_by_key(|(first, _)| *first);
        Ok(done.into_iter().flat_map(|(_, outcomes)| outcomes).collect())
    }

    /// Starts a worker for each further core. One that cannot start only makes the rig slower.
    async fn widen(&mut self) -> Result<()> {
        let cores =
            self.workers[0].gdb.target().run(Command::program(["nproc"]).quiet(), &self.scope).await?;
        let cores = cores.stdout_text().trim().parse().unwrap_or(1).min(MAX_WORKERS);
        let more: Vec<_> = (1..cores).map(|_| Worker::start(self.runner, &self.run, &self.scope)).collect();
        self.workers.extend(join_all(more).await.into_iter().flatten());
        Ok(())
    }

    pub async fn close(self) {
        join_all(self.workers.iter().map(|worker| worker.gdb.close()).collect::<Vec<_>>()).await;
    }
}

/// The first of the attempts that are left, as many as one worker should take now.
fn share(left: &[Attempt], pace: Duration, workers: usize) -> &[Attempt] {
    let by_time = (SHARE.as_secs_f32() / pace.as_secs_f32().max(1e-4)) as usize;
    let most = by_time.min(left.len().div_ceil(workers)).clamp(1, MAX_SHARE);
    let mut bytes = 0;
    let fits = |&(index, it): &(usize, &Attempt)| {
        let is_new = index == 0 || left[index - 1].line != it.line;
        bytes += usize::from(is_new) * it.line.len() + it.excerpt.as_ref().map_or(0, |it| 40 * it.kept.len());
        index == 0 || bytes < MAX_SHARE_BYTES
    };
    &left[..left.iter().take(most).enumerate().take_while(fits).count()]
}
