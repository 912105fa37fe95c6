//! Turns the sampler's snapshots into the text of `perf script`, which any flame graph tool reads.

use std::cell::RefCell;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;

use super::snapshots::{self, Code, Machine, Round, Sample, State};
use super::unwind::{Frame, Module, Region, Walk};
use crate::perf::symbols::{Binary, Files};
use crate::profile::symbol::{demangle, shorten};
use crate::profile::{THREAD_STATE, WALL_CLOCK};

/// How many frames may tell what a futex is for.
const TELLING_FRAMES: usize = 4;

pub struct Script {
    pub gzipped: Vec<u8>,
    /// In which threads only waited for others that were at work. The text leaves them out.
    pub idle_nanoseconds: u64,
}

struct Converter<'a> {
    machine: Machine,
    files: &'a Files,
    modules: RefCell<FxHashMap<String, Option<Rc<Module>>>>,
    regions: FxHashMap<u32, Vec<Region>>,
    /// Each thread's state and the lines of its frames, as of its last sample.
    threads: FxHashMap<u32, (State, String)>,
}

pub fn convert(snapshots: &Path, files: &Files) -> Result<Script> {
    let _progress = files.scope.progress("Unwinding the stacks");
    let (machine, rounds) = snapshots::read(snapshots)?;
    let (modules, regions, threads) = Default::default();
    let mut converter = Converter { machine, files, modules, regions, threads };
    let mut text = BufWriter::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    writeln!(text, "# {WALL_CLOCK} profile by backtrail")?;
    let (mut clock, mut idle_nanoseconds, mut has_samples) = (0u64, 0u64, false);
    for round in rounds {
        files.go_on()?;
        let Round { nanoseconds, code, samples } = round?;
        clock = clock.saturating_add(nanoseconds);
        converter
            .regions
            .extend(code.into_iter().map(|(pid, code)| (pid, code.into_iter().map(region).collect())));
        samples.iter().for_each(|sample| converter.take(sample));
        let seen = || samples.iter().filter_map(|sample| Some((sample, converter.threads.get(&sample.tid)?)));
        let is_any_at_work = seen().any(|(_, (state, _))| !state.is_idle());
        for (Sample { name, pid, tid, .. }, (state, frames)) in seen() {
            if state.is_idle() && is_any_at_work {
                idle_nanoseconds = idle_nanoseconds.saturating_add(nanoseconds);
                continue;
            }
            let (name, seconds) = (one_line(name), clock as f64 / 1e9);
            writeln!(text, "{name} {pid}/{tid} {seconds:.6}: {nanoseconds} {WALL_CLOCK}: \n{frames}")?;
            has_samples = true;
        }
    }
    ensure!(
        has_samples,
        "There was no time for a sample. Give the program more work, or raise the frequency."
    );
    Ok(Script { gzipped: text.into_inner().map_err(|it| it.into_error())?.finish()?, idle_nanoseconds })
}

fn region(Code { start, end, offset, path }: Code) -> Region {
    Region { addresses: start..end, offset, path }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl Converter<'_> {
    fn module(&self, path: &str) -> Option<Rc<Module>> {
        if let Some(known) = self.modules.borrow().get(path) {
            return known.clone();
        }
        let binary = path.starts_with('/').then(|| Binary::open(path, "", self.files).ok()).flatten();
        let module = binary.and_then(|binary| Module::new(binary).ok()).map(Rc::new);
        self.modules.borrow_mut().insert(path.into(), module.clone());
        module
    }

    fn take(&mut self, sample: &Sample) {
        let Some(state) = sample.state else { return };
        let stack = BASE64_STANDARD.decode(&sample.stack).unwrap_or_default();
        let walk = Walk {
            machine: self.machine,
            regions: self.regions.get(&sample.pid).map_or(&[], Vec::as_slice),
            module: &|path| self.module(path),
            stack: &stack,
            bottom: sample.registers.get(self.machine.stack_pointer()).copied().flatten().unwrap_or(0),
        };
        let frames = walk.frames(sample.registers.clone());
        let symbols: Vec<_> = frames.iter().map(|frame| self.symbol(frame)).collect();
        let names = symbols.iter().take(TELLING_FRAMES).flatten().map(|(name, _)| shorten(name));
        let state = state.told_by(names);
        let mut lines = String::new();
        if state != State::Running || frames.is_empty() {
            lines += &format!("\t{:16x} {} ({THREAD_STATE})\n", 0, state.frame_name());
        }
        for (Frame { region, offset, .. }, symbol) in frames.iter().zip(symbols) {
            let symbol = symbol.map_or("[unknown]".into(), |(name, into)| format!("{name}+{into:#x}"));
            let library = if region.path.is_empty() { "[unknown]" } else { &region.path };
            lines += &format!("\t{offset:16x} {} ({})\n", one_line(&symbol), one_line(library));
        }
        self.threads.insert(sample.tid, (state, lines));
    }

    /// The name, and how far into the function the frame is.
    fn symbol(&self, frame: &Frame) -> Option<(String, u64)> {
        let module = self.module(&frame.region.path)?;
        let address = module.binary.address_of(frame.offset)?;
        let symbol = module.binary.symbol(address.checked_sub(frame.is_return.into())?)?;
        Some((demangle(symbol.name.clone()), address - symbol.address))
    }
}
