//! Puts triage's questions to one gdb.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::{Mutex, OnceCell};

use super::datum::Datum;
use super::questions::{MAX_FRAMES, Probe, signal_fields};
use crate::bus::{Cancelled, Scope};
use crate::gdb::code::{CodeReader, ShowCpu, Symbol, SymbolAt};
use crate::gdb::mi::{
    Batch, Command, Console, DeleteBreakpoint, Evaluate, EvaluateNumber, FrameId, FrameInfo,
    InsertBreakpoint, Language, ListFrames, ListVariables, Local, Location, ReadMemory, ReadMemoryAt,
    Refusal, RefusalKind, RegisterNames, RegisterValues, Request, With, read_integer, request,
};
use crate::gdb::{Debugger, Hold};
use crate::program::arch::{Cpu, little_endian, truncate};
use crate::program::code::Code;
use crate::program::maps::Maps;
use crate::program::shift::Shift;
use crate::program::syntax::Syntax;
use crate::protocol::debug::{Breakpoint, Frame};
use crate::protocol::triage::Site;
use crate::run::timeline::word_at;
use crate::text::first_hex;

/// How many frames are asked for one by one, when gdb cannot list a damaged stack.
const MAX_SINGLE_FRAMES: u32 = 32;

/// Of a scene that is expected, the registers of this many frames are asked ahead, and this much of the stack.
const FRAMES_AHEAD: u32 = 3;
const STACK_BYTES_AHEAD: u64 = 1024;
const RED_ZONE_BYTES: u64 = 128;
/// A longer read, as of a heap, is not kept among the answers.
const MAX_KEPT_BYTES: u64 = 4096;

/// What stays the same from one stop or run of a program to the next.
#[derive(Default)]
pub struct Cache {
    sources: Mutex<HashMap<String, Option<Arc<Syntax>>>>,
    functions: Mutex<Vec<Arc<Code>>>,
    symbols: Mutex<HashMap<u64, Option<Symbol>>>,
    places: Mutex<HashMap<u64, Option<Breakpoint>>>,
    register_names: OnceCell<Vec<String>>,
}

impl Cache {
    /// Asks ahead what every look at a thread begins with.
    pub fn expect_scene(&self, gdb: &Debugger, thread: u32) {
        let at = |level| FrameId { thread, level };
        gdb.ask_ahead(ListFrames(0..MAX_FRAMES as u32).in_thread(thread));
        gdb.ask_ahead(address_space_of(thread));
        gdb.ask_ahead(signal_fields().map(|field| EvaluateNumber(field).at(at(0))));
        let stack =
            ReadMemoryAt { expression: format!("(char *)$sp - {RED_ZONE_BYTES}"), length: STACK_BYTES_AHEAD };
        gdb.ask_ahead(stack.language(Language::C).at(at(0)));
        let Some((all, cpu)) = self.register_names.get().zip(gdb.cpu()) else {
            return gdb.ask_ahead(RegisterNames);
        };
        let names: Vec<_> = cpu.registers.iter().copied().chain(cpu.thread_pointer).collect();
        (0..FRAMES_AHEAD)
            .for_each(|level| gdb.ask_ahead(registers_of(at(level), &register_numbers(all, &names))));
    }

    /// For another process, which shares only the source.
    pub async fn fork(&self) -> Arc<Self> {
        Arc::new(Self { sources: Mutex::new(self.sources.lock().await.clone()), ..Self::default() })
    }
}

/// All addresses that go in and come out are those of the first run.
pub struct GdbProbe {
    pub gdb: Arc<Debugger>,
    pub scope: Scope,
    pub shift: Shift,
    pub cache: Arc<Cache>,
}

/// The global variables of this name that have debug info.
struct FindVariables(String);

request!(
    FindVariables => Vec<Site>,
    |it| Command::new("-symbol-info-variables").word("--name").text(&format!("^{}$", regex::escape(&it.0))),
    |done| {
        let site = |file: &crate::gdb::mi::Value| {
            let line = file["symbols"].items().first()?["line"].number();
            Some(Site { file: file["fullname"].owned(), line, ..Site::default() })
        };
        done.fields["symbols"]["debug"].items().iter().filter_map(site).collect()
    }
);

/// Tells "there is no such thing" from "that cannot be asked now".
fn found<T>(reply: Result<T, Refusal>) -> Result<Option<T>> {
    use RefusalKind::{BadDebugInfo, NoSuchProcess, NoSuchThread, Running};
    match reply {
        Err(refusal) if matches!(refusal.kind, BadDebugInfo | NoSuchProcess | NoSuchThread | Running) => {
            Err(refusal.into())
        }
        reply => Ok(reply.ok()),
    }
}

fn address_space_of(thread: u32) -> (With<Console>, With<ShowCpu>) {
    (Console("info proc mappings".into()).in_thread(thread), ShowCpu.in_thread(thread))
}

fn register_numbers(all: &[String], names: &[&str]) -> Vec<Option<usize>> {
    names.iter().map(|name| all.iter().position(|known| known == name)).collect()
}

fn registers_of(frame: FrameId, numbers: &[Option<usize>]) -> With<RegisterValues> {
    RegisterValues::Hex(numbers.iter().flatten().copied().collect()).at(frame)
}

fn scalar(text: &str) -> Option<u64> {
    ["false", "true"].iter().position(|word| *word == text).map(|truth| truth as u64).or(read_integer(text))
}

impl GdbProbe {
    pub fn shared(gdb: &Arc<Debugger>, cache: &Arc<Cache>, shift: Shift, scope: &Scope) -> Arc<dyn Probe> {
        Arc::new(Self { gdb: gdb.clone(), scope: scope.clone(), shift, cache: cache.clone() })
    }

    async fn ask<B: Batch>(&self, batch: B) -> Result<B::Replies> {
        Ok(self.gdb.question(batch, &self.scope).await?)
    }

    /// From memory that an earlier answer holds. Each CPU that has a table is little-endian.
    fn known_word(&self, at: FrameId, address: u64, size: u64) -> Option<u64> {
        self.gdb.cpu()?;
        let bytes = self.gdb.known_memory(at.thread, self.shift.forth(address), size as usize)?;
        Some(self.shift.back(little_endian(&bytes)))
    }

    /// A disabled breakpoint at an address cannot be refused, so the newest one is that.
    async fn place_of(&self, address: u64) -> Result<Option<Breakpoint>> {
        let insert =
            InsertBreakpoint { is_disabled: true, ..InsertBreakpoint::new(Location::Address(address)) };
        found(self.ask((insert, Console("delete $bpnum".into()))).await?.0)
    }

    async fn places_of(&self, location: Location) -> Result<Option<Breakpoint>> {
        let insert = InsertBreakpoint { is_disabled: true, ..InsertBreakpoint::new(location) };
        let made = found(self.gdb.batch(insert, &self.scope).await?)?;
        if let Some(made) = &made {
            self.gdb.request(DeleteBreakpoint(made.number), &self.scope.lasting()).await?;
        }
        Ok(made)
    }

    /// gdb gives no list when it cannot reach the end of a damaged stack.
    async fn frames_singly(&self, thread: u32) -> Result<Vec<Frame>> {
        let each: Vec<_> =
            (0..MAX_SINGLE_FRAMES).map(|level| FrameInfo.at(FrameId { thread, level })).collect();
        Ok(self.ask(each).await?.into_iter().map_while(Result::ok).collect())
    }
}

#[async_trait]
impl Probe for GdbProbe {
    fn asks_ahead(&self) -> bool {
        self.gdb.asks_ahead()
    }

    fn expect_scene(&self, thread: u32) {
        self.cache.expect_scene(&self.gdb, thread);
    }

    async fn frames(&self, threads: &[u32], depth: u32) -> Result<Vec<Vec<Frame>>> {
        let lists: Vec<_> = threads.iter().map(|&thread| ListFrames(0..depth).in_thread(thread)).collect();
        let mut stacks = Vec::new();
        for (&thread, listed) in threads.iter().zip(self.ask(lists).await?) {
            let mut frames = match found(listed)? {
                Some(frames) => frames,
                None => self.frames_singly(thread).await?,
            };
            frames.iter_mut().for_each(|frame| frame.address = self.shift.back(frame.address));
            stacks.push(frames);
        }
        Ok(stacks)
    }

    async fn address_space(&self, thread: u32) -> Result<(Maps, Option<&'static Cpu>)> {
        let is_core = self.gdb.hold() == Some(Hold::Core);
        let sections = is_core.then(|| Console("maintenance info sections".into()).in_thread(thread));
        let ((mappings, cpu), sections) = self.ask((address_space_of(thread), sections)).await?;
        let mut maps = Maps::parse(&found(mappings)?.unwrap_or_default());
        sections.into_iter().flatten().for_each(|sections| maps.add_core_segments(&sections));
        for mapping in &mut maps.0 {
            let by = self.shift.back(mapping.start).wrapping_sub(mapping.start);
            (mapping.start, mapping.end) = (mapping.start.wrapping_add(by), mapping.end.wrapping_add(by));
        }
        Ok((maps, cpu?))
    }

    async fn registers(&self, frames: &[FrameId], names: &[&str]) -> Result<Vec<Vec<Option<u64>>>> {
        let all = self
            .cache
            .register_names
            .get_or_try_init(async || anyhow::Ok(self.ask(RegisterNames).await??))
            .await?;
        let numbers = register_numbers(all, names);
        let read = |&frame: &FrameId| registers_of(frame, &numbers);
        let mut rows = Vec::new();
        for values in self.ask(frames.iter().map(read).collect::<Vec<_>>()).await? {
            let values = found(values)?.unwrap_or_default();
            let bits = |number: usize| values.iter().find(|value| value.number == number)?.bits();
            rows.push(numbers.iter().map(|number| Some(self.shift.back(bits((*number)?)?))).collect());
        }
        Ok(rows)
    }

    async fn numbers(&self, at: FrameId, expressions: &[String]) -> Result<Vec<Option<u64>>> {
        let replies = self
            .ask(expressions.iter().map(|it| EvaluateNumber(it.clone()).at(at)).collect::<Vec<_>>())
            .await?;
        replies.into_iter().map(|reply| Ok(found(reply)?.map(|bits| self.shift.back(bits)))).collect()
    }

    async fn read(&self, at: FrameId, address: u64, length: u64) -> Result<Vec<u8>> {
        let address = self.shift.forth(address);
        let read = ReadMemory { address, length }.at(at);
        let memory = match length <= MAX_KEPT_BYTES {
            true => self.ask(read).await?,
            false => self.gdb.batch(read, &self.scope).await?,
        };
        Ok(found(memory)?.unwrap_or_default().starting_at(address))
    }

    async fn word(&self, at: FrameId, address: u64, size: u64) -> Result<Option<u64>> {
        if let Some(known) = self.known_word(at, address, size) {
            return Ok(Some(known));
        }
        Ok(self.numbers(at, &[word_at(self.shift.forth(address), size)]).await?.pop().flatten())
    }

    async fn data(&self, at: FrameId, expressions: &[String]) -> Result<Vec<Option<Datum>>> {
        let about = |expr: &String| {
            let values = [expr.clone(), format!("&({expr})"), format!("sizeof({expr})")];
            // `known_word` finds it later.
            let bytes = ReadMemoryAt { expression: format!("&({expr})"), length: 8 }.at(at);
            let type_name = Console(format!("whatis ({expr})")).at(at);
            (values.map(|it| Evaluate(it).at(at).briefly()), type_name, self.asks_ahead().then_some(bytes))
        };
        let replies = self.ask(expressions.iter().map(about).collect::<Vec<_>>()).await?;
        let mut data = Vec::new();
        for (expr, ([text, address, size], type_name, _)) in expressions.iter().zip(replies) {
            let size = size.ok().and_then(|size| read_integer(&size));
            let type_name = type_name.unwrap_or_default().trim().trim_start_matches("type = ").to_owned();
            let address = address.ok().and_then(|address| first_hex(&address)).map(|it| self.shift.back(it));
            // A function is no value.
            let is_function = type_name.ends_with(')') && !type_name.contains("(*");
            let known = found(text)?.filter(|text| !(is_function && text.starts_with('{'))).zip(size);
            data.push(known.map(|(text, size)| Datum {
                expr: expr.clone(),
                text,
                type_name,
                size,
                address,
                bits: None,
            }));
        }
        let mut in_memory = Vec::new();
        for datum in data.iter_mut().flatten() {
            let is_aggregate =
                datum.text.contains('{') && !datum.text.starts_with("0x") || datum.type_name.ends_with(']');
            datum.size = if datum.is_pointer_class() { datum.size.min(8) } else { datum.size };
            match datum.address {
                _ if is_aggregate && !datum.is_pointer_class() || !matches!(datum.size, 1 | 2 | 4 | 8) => {}
                Some(address) if let Some(bits) = self.known_word(at, address, datum.size) => {
                    datum.bits = Some(bits)
                }
                Some(address) => in_memory.push((word_at(self.shift.forth(address), datum.size), datum)),
                None => {
                    datum.bits = scalar(&datum.text).map(|bits| self.shift.back(truncate(bits, datum.size)))
                }
            }
        }
        let (words, scalars): (Vec<_>, Vec<_>) = in_memory.into_iter().unzip();
        scalars.into_iter().zip(self.numbers(at, &words).await?).for_each(|(datum, bits)| datum.bits = bits);
        Ok(data)
    }

    async fn variables(&self, at: FrameId) -> Result<Vec<Local>> {
        Ok(found(self.ask(ListVariables::Simple.at(at)).await?)?.unwrap_or_default())
    }

    async fn symbol(&self, at: FrameId, address: u64) -> Result<Option<Symbol>> {
        let mut symbols = self.cache.symbols.lock().await;
        if let Some(known) = symbols.get(&address) {
            return Ok(known.clone());
        }
        let symbol = found(self.ask(SymbolAt(self.shift.forth(address)).at(at)).await?)?;
        Ok(symbols.entry(address).or_insert(symbol).clone())
    }

    async fn definition(&self, name: &str) -> Result<Option<Site>> {
        let mut sites = found(self.ask(FindVariables(name.into())).await?)?.unwrap_or_default();
        sites.retain(|site| site.file.as_deref().is_some_and(crate::program::own::is_own_file));
        Ok(sites.pop().filter(|_| sites.is_empty()))
    }

    async fn locate(&self, location: Location) -> Result<Option<Breakpoint>> {
        let back = |mut made: Breakpoint| {
            made.addresses.iter_mut().for_each(|address| *address = self.shift.back(*address));
            made
        };
        let address = match location {
            Location::Address(address) if !self.asks_ahead() => {
                return Ok(self.places_of(Location::Address(self.shift.forth(address))).await?.map(back));
            }
            Location::Address(address) => address,
            other => return Ok(self.places_of(other).await?.map(back)),
        };
        if let Some(known) = self.cache.places.lock().await.get(&address) {
            return Ok(known.clone());
        }
        let made = self.place_of(self.shift.forth(address)).await?.map(back);
        Ok(self.cache.places.lock().await.entry(address).or_insert(made).clone())
    }

    async fn code(
        &self,
        at: FrameId,
        cpu: &'static Cpu,
        inside: u64,
        boundary: u64,
    ) -> Result<Option<Arc<Code>>> {
        let holds = |code: &&Arc<Code>| code.position(inside).or(code.before(inside + 1)).is_some();
        if let Some(known) = self.cache.functions.lock().await.iter().find(holds) {
            return Ok(Some(known.clone()));
        }
        let reader = CodeReader { gdb: &self.gdb, cpu, at, shift: self.shift, scope: &self.scope };
        let code = Box::pin(reader.function(inside, boundary)).await?.map(Arc::new);
        // Without symbols it is only a window, which may end too soon for another address.
        self.cache.functions.lock().await.extend(code.clone().filter(|code| code.entry.is_some()));
        Ok(code)
    }

    async fn source(&self, file: &str) -> Result<Option<Arc<Syntax>>> {
        let mut sources = self.cache.sources.lock().await;
        if !sources.contains_key(file) {
            let syntax = match Box::pin(self.gdb.source(file, &self.scope)).await {
                Err(error) if error.is::<Cancelled>() => return Err(error),
                source => source.ok().map(|source| Arc::new(Syntax::new(file, source.text().into()))),
            };
            sources.insert(file.into(), syntax);
        }
        Ok(sources[file].clone())
    }
}
