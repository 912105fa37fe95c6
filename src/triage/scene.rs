//! One thread at one stop: its stack, the address space, and which frames are the user's own.

use std::sync::Arc;

use anyhow::Result;

use super::probe::{At, Probe};
use crate::gdb::{Hold, frames};
use crate::parse::fault::plain_name;
use crate::parse::fault::source::Source;
use crate::parse::fault::x86::Instruction;
use crate::program::maps::Maps;
use crate::program::own::is_runtime_library;
use crate::protocol::debug::Frame;
use crate::protocol::triage::{Report, Site};

/// Enough to see a recursion repeat. Unwinding all of an overflowed stack takes seconds.
pub const MAX_FRAMES: usize = 128;
const MAX_STACK_ENTRIES: usize = 10;
const SIGNAL_FRAME: &str = "<signal handler called>";
/// For a static program without debug info, where only the name tells.
const RUNTIME_NAMES: [&str; 17] = [
    "_",
    "std::",
    "core::",
    "alloc::",
    "<",
    "pthread_",
    "raise",
    "abort",
    "gsignal",
    "malloc",
    "free",
    "cfree",
    "realloc",
    "rust_",
    "operator new",
    "operator delete",
    "start_thread",
];

#[derive(Clone)]
pub struct Scene {
    pub thread: u32,
    pub frames: Vec<Frame>,
    pub maps: Arc<Maps>,
    pub is_x86: bool,
}

/// The better known a frame is to be the user's, the higher.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Ownership {
    Foreign,
    SystemLibraryWithSource,
    WithoutSource,
    WithSource,
}

pub fn is_system_module(path: &str) -> bool {
    let is_installed =
        ["/lib", "/usr/lib"].iter().any(|folder| path.starts_with(folder)) && path.contains(".so");
    is_installed || is_runtime_library(path)
}

fn ownership(frame: &Frame, module: &str) -> Ownership {
    let is_runtime_name = || RUNTIME_NAMES.iter().any(|name| frame.function.starts_with(name));
    match (frames::is_own_code(frame), is_system_module(module)) {
        (true, false) => Ownership::WithSource,
        (true, true) if !is_runtime_library(module) => Ownership::SystemLibraryWithSource,
        (false, false) if frame.file.is_none() && !module.is_empty() && !is_runtime_name() => {
            Ownership::WithoutSource
        }
        _ => Ownership::Foreign,
    }
}

/// The index of the innermost of the user's own frames, given each frame and its module.
pub fn innermost_own<'a>(stack: impl Iterator<Item = (&'a Frame, &'a str)>) -> Option<usize> {
    let ranked = stack.map(|(frame, module)| ownership(frame, module)).enumerate();
    let own = ranked.filter(|(_, ownership)| *ownership != Ownership::Foreign);
    own.min_by_key(|(_, ownership)| std::cmp::Reverse(*ownership)).map(|(index, _)| index)
}

impl Scene {
    pub async fn take(probe: &Probe, thread: u32) -> Result<Self> {
        let at = At { thread, level: 0 };
        let mut commands =
            vec![list_frames(thread), at.console("info proc mappings"), at.console("show architecture")];
        if probe.gdb.hold() == Some(Hold::Core) {
            commands.push(at.console("maintenance info sections"));
        }
        let answers = probe.ask_all(&commands).await?;
        let mut maps = Maps::parse(answers[1].str());
        answers.get(3).into_iter().for_each(|sections| maps.add_core_segments(sections.str()));
        let is_x86 = answers[2].str().contains("x86-64");
        let frames = answers[0]["stack"].items().iter().map(frames::parse).collect();
        let mut scene = Self { thread, frames, maps: Arc::new(maps), is_x86 };
        if scene.frames.is_empty() {
            // gdb gives no list when it cannot reach the end of a damaged stack.
            let singly: Vec<_> =
                (0..32).map(|level| scene.at(level).command("-stack-info-frame", "")).collect();
            let answers = probe.ask_all(&singly).await?;
            scene.frames = answers
                .iter()
                .take_while(|it| it.is_present())
                .map(|it| frames::parse(&it["frame"]))
                .collect();
        }
        Ok(scene)
    }

    /// Another thread of the same process, or this one later.
    pub async fn of_thread(&self, probe: &Probe, thread: u32) -> Result<Self> {
        let frames =
            probe.ask(list_frames(thread)).await?["stack"].items().iter().map(frames::parse).collect();
        Ok(Self { thread, frames, maps: self.maps.clone(), is_x86: self.is_x86 })
    }

    /// The stack as it was when the signal came that a handler is now dealing with.
    pub fn under_handler(&self) -> Option<Self> {
        let handler = self.frames.iter().rposition(|frame| frame.function == SIGNAL_FRAME)?;
        Some(Self { frames: self.frames[handler + 1..].to_vec(), ..self.clone() })
    }

    pub fn at(&self, index: usize) -> At {
        At { thread: self.thread, level: self.frames.first().map_or(0, |first| first.level) + index as u32 }
    }

    pub fn pc(&self) -> u64 {
        self.frames.first().map_or(0, |frame| frame.address)
    }

    fn module(&self, frame: &Frame) -> &str {
        self.maps
            .find(frame.address)
            .filter(|mapping| mapping.allows('x'))
            .map_or("", |mapping| &mapping.name)
    }

    /// The index of the innermost frame in the user's own code.
    pub fn own(&self) -> Option<usize> {
        self.own_from(0)
    }

    pub fn own_from(&self, start: usize) -> Option<usize> {
        // Whatever gdb lists beyond a damaged return address is chance, and what calls `main` is nobody's code.
        let is_beyond =
            |frame: &Frame| !self.maps.is_code(frame.address) || frame.function.starts_with("__libc_start_");
        let end = (1..self.frames.len()).find(|&index| is_beyond(&self.frames[index]));
        let frames = self.frames.get(start..end.unwrap_or(self.frames.len()))?;
        innermost_own(frames.iter().map(|frame| (frame, self.module(frame)))).map(|index| start + index)
    }

    pub fn is_in_system_library(&self, index: usize) -> bool {
        self.frames.get(index).is_some_and(|frame| is_system_module(self.module(frame)))
    }

    /// Whether frame `index` is the one that was executing, or has that one inlined.
    pub fn is_executing(&self, index: usize) -> bool {
        self.frames.iter().take(index + 1).all(|frame| frame.address == self.pc())
    }

    /// The next frame outwards that has a stack frame of its own.
    pub fn physical_caller(&self, index: usize) -> Option<usize> {
        (index..self.frames.len()).find(|&outer| self.frames[outer].address != self.frames[index].address)
    }

    fn name(&self, frame: &Frame) -> String {
        match &*frame.function {
            "??" | "" => self.maps.offset(frame.address).unwrap_or_else(|| format!("{:#x}", frame.address)),
            name => plain_name(name),
        }
    }

    pub async fn site(&self, probe: &Probe, index: usize) -> Result<Site> {
        let Some(frame) = self.frames.get(index) else { return Ok(Site::default()) };
        probe.with_code(Site { function: self.name(frame), ..frame.into() }).await
    }

    pub async fn own_site(&self, probe: &Probe) -> Result<Option<Site>> {
        let Some(own) = self.own() else { return Ok(None) };
        match self.tail_call(probe, own).await? {
            Some((site, _)) => Ok(Some(site)),
            None => self.site(probe, own).await.map(Some),
        }
    }

    /// The source of frame `index`, and its line.
    pub async fn source(&self, probe: &Probe, index: usize) -> Result<Option<(Arc<Source>, u32)>> {
        let Some(frame) = self.frames.get(index) else { return Ok(None) };
        Ok(probe.source(frame.file.as_deref()).await?.zip(frame.line))
    }

    /// Fills in the report's location and stack, and ends its summary with the place.
    pub async fn place(&self, probe: &Probe, mut report: Report) -> Result<Report> {
        report.location = self.own_site(probe).await?;
        report.stack = self.stack();
        report.summary += &report.location.as_ref().map_or(".".into(), |site| format!(", at {site}."));
        Ok(report)
    }

    /// The user's frames, each once with a count, and the library calls that they made.
    pub fn stack(&self) -> Vec<String> {
        let mut entries: Vec<(String, usize)> = Vec::new();
        let mut add = |label: String| match entries.iter_mut().find(|(known, _)| *known == label) {
            Some((_, count)) => *count += 1,
            None => entries.push((label, 1)),
        };
        let mut next = 0;
        while let Some(own) = self.own_from(next) {
            let frame = &self.frames[own];
            if next == 0 && own > 0 && self.frames[own - 1].function != "??" {
                add(public_name(&self.name(&self.frames[own - 1])));
            }
            let place = frame.line.map(|_| format!(" ({})", frames::place(frame))).unwrap_or_default();
            add(format!("{}{place}", self.name(frame)));
            next = own + 1;
        }
        if next == 0 {
            self.frames.iter().take(MAX_STACK_ENTRIES / 2).for_each(|frame| add(self.name(frame)));
        }
        let is_cut = entries.len() > MAX_STACK_ENTRIES || self.frames.len() == MAX_FRAMES;
        let entries = entries.into_iter().take(MAX_STACK_ENTRIES);
        let labels =
            entries.map(|(label, count)| if count > 1 { format!("{label} x{count}") } else { label });
        labels.chain(is_cut.then(|| "…".into())).collect()
    }

    /// The instructions of frame `index`'s function, or those around its pc when there are no symbols.
    pub async fn instructions(&self, probe: &Probe, index: usize) -> Result<Vec<Instruction>> {
        const WINDOW: u64 = 160;
        let Some(frame) = self.frames.get(index).filter(|_| self.is_x86) else { return Ok(Vec::new()) };
        let pc = frame.address;
        // A call that never returns may be its function's last instruction.
        let inside = if self.is_executing(index) { pc } else { pc.saturating_sub(1) };
        let whole = probe.disassemble(self.at(index), &format!("-a {inside:#x}")).await?;
        if !whole.is_empty() {
            return Ok(whole);
        }
        for start in pc.saturating_sub(WINDOW)..pc.saturating_sub(WINDOW - 8) {
            let mut code =
                probe.disassemble(self.at(index), &format!("-s {start:#x} -e {:#x}", pc + 1)).await?;
            if code.last().is_some_and(|last| last.address == pc) {
                let is_entry =
                    |it: &Instruction| it.is("endbr") || (it.is("push") && it.operands == ["%rbp"]);
                return Ok(code.split_off(code.iter().rposition(is_entry).unwrap_or(0)));
            }
        }
        Ok(Vec::new())
    }

    /// The instructions of frame `index` that lie before its pc.
    pub async fn code_before(&self, probe: &Probe, index: usize) -> Result<Vec<Instruction>> {
        let mut code = self.instructions(probe, index).await?;
        code.retain(|instruction| instruction.address < self.frames[index].address);
        Ok(code)
    }

    pub async fn instruction(&self, probe: &Probe) -> Result<Option<Instruction>> {
        if !self.is_x86 {
            return Ok(None);
        }
        let range = format!("-s {:#x} -e {:#x}", self.pc(), self.pc().saturating_add(1));
        Ok(probe.disassemble(self.at(0), &range).await?.pop())
    }

    /// The library function that frame `index` has called. The call itself tells, since a stripped library's
    /// frames have no names, and a tail call leaves none.
    pub async fn callee(&self, probe: &Probe, index: usize) -> Result<Option<String>> {
        let Some(inner) = index.checked_sub(1).and_then(|inner| self.frames.get(inner)) else {
            return Ok(None);
        };
        if let Some((_, callee)) = self.tail_call(probe, index).await? {
            return Ok(Some(callee));
        }
        let mut name = None;
        if inner.address != self.frames[index].address {
            let call = self.code_before(probe, index).await?.pop().filter(|last| last.is("call"));
            name = call
                .and_then(|call| call.symbol)
                .filter(|symbol| !symbol.contains("+0x") && !symbol.starts_with("_Z"));
        }
        let name = name.or_else(|| Some(inner.function.clone()).filter(|name| name != "??"));
        Ok(name.map(|name| public_name(&plain_name(&name))))
    }

    /// When frame `index` called a function of the user's that has left the stack by jumping into a library: the
    /// line of that jump, and the library function.
    pub async fn tail_call(&self, probe: &Probe, index: usize) -> Result<Option<(Site, String)>> {
        if index == 0 || !self.is_in_system_library(index - 1) {
            return Ok(None);
        }
        let is_import = |it: &Instruction| it.symbol.as_ref().is_some_and(|symbol| symbol.ends_with("@plt"));
        let call =
            self.code_before(probe, index).await?.pop().filter(|last| last.is("call") && !is_import(last));
        let Some(entry) = call.and_then(|call| call.destination()) else { return Ok(None) };
        let mut jumps = probe.disassemble(self.at(index), &format!("-a {entry:#x}")).await?;
        jumps.retain(|it| it.is("j") && is_import(it));
        let name = |jump: &Instruction| public_name(&plain_name(jump.symbol.as_deref().unwrap_or_default()));
        if jumps.len() > 1 {
            jumps.retain(|jump| public_name(&self.frames[index - 1].function) == name(jump));
        }
        let [jump] = &jumps[..] else { return Ok(None) };
        let Some(frame) = probe.locate(&format!("*{:#x}", jump.address)).await?.pop() else {
            return Ok(None);
        };
        Ok(Some((probe.with_code((&frame).into()).await?, name(jump))))
    }

    /// The frame that asked for a block to be freed. The compiler puts the last step of `delete` in the destructor.
    pub async fn releaser(&self, probe: &Probe) -> Result<usize> {
        let own = self.own().unwrap_or(0);
        let is_silent = |(source, line): (Arc<Source>, u32)| source.statement(line).released().is_empty();
        let is_implicit = self.frames.get(own).is_some_and(|frame| frame.function.contains("::~"))
            && self.source(probe, own).await?.is_some_and(is_silent);
        Ok(self.own_from(own + 1).filter(|_| is_implicit).unwrap_or(own))
    }

    /// Which of `names`, if any, frame `index` is in a call to, directly or through other library code.
    pub async fn is_calling(
        &self,
        probe: &Probe,
        index: usize,
        names: &[&'static str],
    ) -> Result<Option<&'static str>> {
        let mut called: Vec<_> =
            self.frames.iter().take(index).map(|it| public_name(&plain_name(&it.function))).collect();
        called.extend(self.callee(probe, index).await?);
        Ok(called.iter().rev().find_map(|name| names.iter().find(|wanted| *wanted == name)).copied())
    }

    pub fn has_frame(&self, part: &str) -> bool {
        self.frames.iter().any(|frame| frame.function.contains(part))
    }

    /// The register that holds a function's first argument.
    pub fn first_argument(&self) -> &'static str {
        if self.is_x86 { "$rdi" } else { "($_isvoid($x0) ? ($_isvoid($a0) ? $r0 : $a0) : $x0)" }
    }
}

impl Probe {
    pub async fn disassemble(&self, at: At, range: &str) -> Result<Vec<Instruction>> {
        let listing = self.ask(at.command("-data-disassemble", &format!("{range} -- 0"))).await?;
        let lines = listing["asm_insns"].items().iter();
        Ok(lines
            .filter_map(|line| Some(Instruction::parse(line["address"].address()?, line["inst"].str())))
            .collect())
    }
}

fn list_frames(thread: u32) -> String {
    format!("-stack-list-frames --thread {thread} --no-frame-filters 0 {}", MAX_FRAMES - 1)
}

/// `__GI___libc_free` as the program calls it: `free`.
fn public_name(name: &str) -> String {
    let mut name = name;
    for prefix in ["__GI_", "__libc_", "__interceptor_", "__isoc99_", "_IO_"] {
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    let variant =
        ["_avx", "_evex", "_sse", "_chk", "_erms"].iter().filter_map(|variant| name.find(variant)).min();
    let name = if name.starts_with('_') { &name[..variant.unwrap_or(name.len())] } else { name };
    if name == "cfree" { "free" } else { name.trim_start_matches('_') }.into()
}
