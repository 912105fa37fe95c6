//! A thread's frames: which are the user's own, where each stands in its code, and what its registers hold.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::Mutex;

use crate::gdb::mi::{FrameId, Location};
use crate::program::arch::{Cpu, Instruction, Register, little_endian};
use crate::program::code::Code;
use crate::program::maps::Maps;
use crate::program::names::{plain_name, public_name};
use crate::program::own::{self, Ownership};
use crate::program::syntax::Syntax;
use crate::protocol::debug::Frame;
use crate::protocol::triage::Site;
use crate::triage::probe::{MAX_FRAMES, Probe};

const SIGNAL_FRAME: &str = "<signal handler called>";
/// How much of the stack is searched for a return address, when gdb finds no way out of a library.
const SCANNED_BYTES: u64 = 4096;
const MAX_SCANNED_CALLS: usize = 12;
/// The level of a frame that gdb does not know.
const UNLISTED: u32 = 1 << 20;

/// A frame is named by its index in `frames`.
#[derive(Clone)]
pub struct Scene {
    pub probe: Arc<dyn Probe>,
    pub thread: u32,
    pub frames: Vec<Frame>,
    pub maps: Arc<Maps>,
    pub cpu: Option<&'static Cpu>,
    /// By level.
    registers: Arc<Mutex<HashMap<u32, Vec<Option<u64>>>>>,
}

/// The time just before an instruction last ran, in the call that a frame stands for.
#[derive(Clone)]
pub struct Spot {
    pub frame: usize,
    pub code: Arc<Code>,
    pub position: usize,
}

/// The user's frames, innermost first, each once with a count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stack {
    pub entries: Vec<(Site, usize)>,
    /// The library function that the innermost has called.
    pub callee: Option<String>,
    pub is_cut: bool,
}

impl Spot {
    pub fn instruction(&self) -> &Instruction {
        &self.code.instructions[self.position]
    }

    pub fn at(&self, position: usize) -> Self {
        Self { position, ..self.clone() }
    }
}

impl Scene {
    pub async fn take(probe: &Arc<dyn Probe>, thread: u32) -> Result<Self> {
        probe.expect_scene(thread);
        let threads = [thread];
        let (mut stacks, (maps, cpu)) =
            tokio::try_join!(probe.frames(&threads, MAX_FRAMES as u32), probe.address_space(thread))?;
        let frames = stacks.pop().unwrap_or_default();
        ensure!(!frames.is_empty(), "gdb cannot read the registers of thread {thread}.");
        let mut scene = Self {
            probe: probe.clone(),
            thread,
            frames,
            maps: Arc::new(maps),
            cpu,
            registers: Arc::default(),
        };
        if scene.own().is_none_or(|own| scene.frames[own].line.is_none()) && scene.maps.is_code(scene.pc()) {
            scene.scan_for_caller().await?;
        }
        Ok(scene)
    }

    /// Another thread of the same process, or this one later.
    pub fn with_frames(&self, thread: u32, frames: Vec<Frame>) -> Self {
        Self { thread, frames, registers: Arc::default(), ..self.clone() }
    }

    /// musl has no unwind tables, and on ARM neither has much of glibc, so gdb may lose its way or give up in them.
    /// The nearest return address on the stack that follows a call in the user's code is then taken to be the caller.
    async fn scan_for_caller(&mut self) -> Result<()> {
        let is_lost = self.frames.iter().any(|frame| !self.maps.is_code(frame.address));
        // Only the first thread is known to begin in the program itself.
        let ends_early = self.thread == 1
            && self.own().is_none()
            && self.frames.len() < MAX_FRAMES
            && self.frames.last().is_some_and(|it| own::is_installed_library(self.module(it.address)));
        let Some(cpu) = self.cpu.filter(|_| (is_lost || ends_early) && self.frames[0].line.is_none()) else {
            return Ok(());
        };
        let bytes = self.read(self.stack_pointer(0).await?.unwrap_or(0), SCANNED_BYTES).await?;
        let words = bytes.chunks_exact(cpu.word as usize).map(|it| cpu.code_address(little_endian(it)));
        let is_candidate =
            |&word: &u64| self.maps.allows(word, 'x') && !own::is_installed_library(self.module(word));
        for address in words.filter(is_candidate).take(MAX_SCANNED_CALLS).collect::<Vec<_>>() {
            let Some(Site { file, line, function, .. }) = self.locate(address - 1).await? else { continue };
            let code = self.probe.code(self.at(0), cpu, address - 1, address).await?;
            let follows_call = code
                .is_some_and(|code| code.before(address).is_some_and(|at| code.instructions[at].is_call()));
            if follows_call && file.as_deref().is_some_and(own::is_own_file) {
                self.frames.truncate(if is_lost { 1 } else { MAX_FRAMES });
                self.frames.push(Frame { level: UNLISTED, address, function, file, line, library: None });
                break;
            }
        }
        Ok(())
    }

    /// The stack as it was when the signal came that a handler is now dealing with.
    pub fn under_handler(&self) -> Option<Self> {
        let handler = self.frames.iter().rposition(|frame| frame.function == SIGNAL_FRAME)?;
        Some(self.from(handler + 1)).filter(|scene| !scene.frames.is_empty())
    }

    pub fn from(&self, frame: usize) -> Self {
        Self { frames: self.frames[frame.min(self.frames.len())..].to_vec(), ..self.clone() }
    }

    pub fn at(&self, frame: usize) -> FrameId {
        FrameId { thread: self.thread, level: self.frames.get(frame).map_or(UNLISTED, |frame| frame.level) }
    }

    pub fn pc(&self) -> u64 {
        self.frames.first().map_or(0, |frame| frame.address)
    }

    pub fn word_size(&self) -> u64 {
        self.cpu.map_or(8, |cpu| cpu.word)
    }

    /// The file that the code at `address` was loaded from.
    pub fn module(&self, address: u64) -> &str {
        self.maps.find(address).filter(|mapping| mapping.allows('x')).map_or("", |mapping| &mapping.name)
    }

    pub fn ownership(&self, frame: &Frame) -> Ownership {
        own::ownership(&frame.function, frame.file.as_deref(), self.module(frame.address))
    }

    /// The innermost frame in the user's own code.
    pub fn own(&self) -> Option<usize> {
        self.own_from(0)
    }

    pub fn own_from(&self, start: usize) -> Option<usize> {
        // Whatever gdb lists beyond a damaged return address is chance, and what calls `main` is nobody's code.
        let is_beyond = |frame: &usize| {
            !self.maps.is_code(self.frames[*frame].address) || self.frames[frame - 1].function == "main"
        };
        let end = (1..self.frames.len()).find(is_beyond).unwrap_or(self.frames.len());
        own::innermost(self.frames.get(start..end)?.iter().map(|frame| self.ownership(frame)))
            .map(|it| start + it)
    }

    /// All of the user's frames, the innermost first.
    pub fn own_frames(&self) -> Vec<usize> {
        std::iter::successors(self.own(), |own| self.own_from(own + 1)).collect()
    }

    /// Whether the frame is in a library's code, as against the user's or a template that was compiled with it.
    pub fn is_in_library(&self, frame: usize) -> bool {
        let Some(it) = self.frames.get(frame) else { return false };
        let is_bare = it.line.is_none()
            && (self.ownership(it) == Ownership::Foreign || self.own().is_some_and(|own| own > frame));
        is_bare
            || self.ownership(it) == Ownership::Foreign && own::is_installed_library(self.module(it.address))
    }

    /// Whether the frame is the one that was executing, or has that one inlined.
    pub fn is_executing(&self, frame: usize) -> bool {
        self.frames.iter().take(frame + 1).all(|it| it.address == self.pc())
    }

    pub fn has_frame(&self, part: &str) -> bool {
        self.frames.iter().any(|frame| frame.function.contains(part))
    }

    /// The next frame outwards that is not merely inlined around this one.
    pub async fn caller(&self, frame: usize) -> Result<Option<usize>> {
        for outer in frame + 1..self.frames.len() {
            if self.frames[outer].address != self.frames[frame].address
                || self.stack_pointer(outer).await? != self.stack_pointer(frame).await?
            {
                return Ok(Some(outer));
            }
        }
        Ok(None)
    }

    /// In an outer frame, only the registers that calls preserve mean anything.
    pub async fn register(&self, frame: usize, name: Register) -> Result<Option<u64>> {
        let (Some(cpu), at) = (self.cpu, self.at(frame)) else { return Ok(None) };
        let names: Vec<_> = cpu.registers.iter().copied().chain(cpu.thread_pointer).collect();
        let Some(index) = names.iter().position(|known| *known == name) else { return Ok(None) };
        if let Some(values) = self.registers.lock().await.get(&at.level) {
            return Ok(values[index]);
        }
        let values = self.probe.registers(&[at], &names).await?.pop().context("gdb gave no registers.")?;
        Ok(self.registers.lock().await.entry(at.level).or_insert(values)[index])
    }

    #[crate::boxed]
    pub async fn stack_pointer(&self, frame: usize) -> Result<Option<u64>> {
        match self.cpu {
            Some(cpu) => self.register(frame, cpu.stack_pointer).await,
            None => self.number(frame, "$sp").await,
        }
    }

    /// Where the stack pointer is whenever this call of the spot's function runs, and no deeper call of it.
    pub async fn stack_range(&self, spot: &Spot) -> Result<RangeInclusive<u64>> {
        let (Some(now), Some(caller)) =
            (self.stack_pointer(spot.frame).await?, self.caller(spot.frame).await?)
        else {
            return Ok(0..=u64::MAX);
        };
        let entry =
            self.stack_pointer(caller).await?.map(|top| top.wrapping_sub(spot.code.cpu.return_slot()));
        Ok(entry
            .filter(|&entry| entry >= now)
            .map_or(0..=u64::MAX, |entry| now.min(entry.saturating_sub(spot.code.frame_size()))..=entry))
    }

    /// The instruction that the frame is about to run, or the call that it is in.
    pub async fn spot(&self, frame: usize) -> Result<Option<Spot>> {
        let (Some(cpu), Some(&Frame { address, .. })) = (self.cpu, self.frames.get(frame)) else {
            return Ok(None);
        };
        // A call that never returns may be its function's last instruction.
        let (is_executing, at) = (self.is_executing(frame), self.at(0));
        let code = self.probe.code(at, cpu, address.saturating_sub((!is_executing).into()), address).await?;
        Ok(code.and_then(|code| {
            let position = if is_executing { code.position(address) } else { code.before(address) }?;
            Some(Spot { frame, code, position })
        }))
    }

    pub async fn number(&self, frame: usize, expression: &str) -> Result<Option<u64>> {
        Ok(self.probe.numbers(self.at(frame), &[expression.into()]).await?.pop().flatten())
    }

    pub async fn word(&self, address: u64, size: u64) -> Result<Option<u64>> {
        self.probe.word(self.at(0), address, size).await
    }

    pub async fn read(&self, address: u64, length: u64) -> Result<Vec<u8>> {
        self.probe.read(self.at(0), address, length).await
    }

    pub async fn string(&self, address: u64) -> Result<String> {
        let bytes = self.read(address, 1024).await?;
        Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned())
    }

    /// The frame's place, without the text of its line.
    pub fn place(&self, frame: usize) -> Site {
        let Some(frame) = self.frames.get(frame) else { return Site::default() };
        let function = match &*frame.function {
            "??" | "" => self.maps.offset(frame.address).unwrap_or_else(|| format!("{:#x}", frame.address)),
            name => plain_name(name),
        };
        Site { function, ..frame.into() }
    }

    pub async fn site(&self, frame: usize) -> Result<Site> {
        self.probe.quoted(self.place(frame)).await
    }

    pub async fn locate(&self, address: u64) -> Result<Option<Site>> {
        self.locate_first(Location::Address(address)).await
    }

    pub async fn locate_first(&self, location: Location) -> Result<Option<Site>> {
        let Some(place) = self.probe.locate(location).await?.and_then(|it| it.places.into_iter().next())
        else {
            return Ok(None);
        };
        let site = Site {
            file: Some(place.file),
            line: Some(place.line),
            function: plain_name(&place.function),
            code: None,
        };
        self.probe.quoted(site).await.map(Some)
    }

    pub async fn source_of(&self, site: &Site) -> Result<Option<(Arc<Syntax>, u32)>> {
        let (Some(file), Some(line)) = (&site.file, site.line) else { return Ok(None) };
        Ok(self.probe.source(file).await?.map(|source| (source, line)))
    }

    pub fn stack(&self) -> Stack {
        let (own, mut entries) = (self.own_frames(), Vec::<(Site, usize)>::new());
        let shown = if own.is_empty() { (0..self.frames.len().min(5)).collect() } else { own };
        for site in shown.iter().map(|&frame| self.place(frame)) {
            match entries.iter_mut().find(|(known, _)| *known == site) {
                Some((_, count)) => *count += 1,
                None => entries.push((site, 1)),
            }
        }
        let inner = shown.first().and_then(|own| self.frames.get(own.checked_sub(1)?));
        let callee = inner.filter(|frame| frame.function != "??").map(|frame| public_name(&frame.function));
        Stack { entries, callee, is_cut: self.frames.len() == MAX_FRAMES }
    }
}
