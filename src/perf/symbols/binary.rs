//! A program or library as it was recorded, with its separate debug file if it has one.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context, Result};
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::files::Files;
use crate::program::segments::{Segment, segments};
use crate::protocol::payload::hex;

const MAX_SECTION_BYTES: u64 = 4 << 30;

pub struct Binary {
    /// Where it was loaded from.
    pub(super) path: String,
    bytes: Vec<u8>,
    /// The path and the content.
    pub(super) debug_file: Option<(String, Vec<u8>)>,
    segments: Vec<Segment>,
    /// In the order of their addresses. Of several names for one function, the most public is last.
    symbols: Vec<Symbol>,
}

pub struct Symbol {
    pub address: u64,
    size: u64,
    pub name: String,
}

impl Binary {
    /// `recording` is the file of the profile. An error is worded to follow the binary's name.
    pub fn open(path: &str, recording: &str, files: &Files) -> Result<Self> {
        let missing = || format!("it is missing on {}, or has been rebuilt. Record again", files.machine());
        let bytes = files.read(&files.as_recorded(path, recording)?.with_context(missing)?)?;
        let (elf, segments) =
            object::File::parse(&*bytes).ok().zip(segments(&bytes)).context("it is no ELF file")?;
        let debug_file = if has_debug_info(&elf) { None } else { find_debug_file(path, &elf, files)? };
        let debug = debug_file.as_ref().and_then(|(_, bytes)| object::File::parse(&**bytes).ok());
        let symbols = functions([Some(&elf), debug.as_ref()].into_iter().flatten());
        Ok(Self { path: path.into(), bytes, debug_file, segments, symbols })
    }

    pub fn elf(&self) -> Result<object::File<'_>> {
        Ok(object::File::parse(&*self.bytes)?)
    }

    /// The file that has its DWARF, if any has.
    pub fn debug_elf(&self) -> Result<object::File<'_>> {
        Ok(object::File::parse(&**self.debug_file.as_ref().map_or(&self.bytes, |(_, bytes)| bytes))?)
    }

    /// The address that the byte at `offset` in the file was linked for.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| segment.address_of(offset))
    }

    pub fn code(&self, range: std::ops::Range<u64>) -> Option<&[u8]> {
        let holds =
            |it: &&Segment| it.address <= range.start && range.end.saturating_sub(it.address) <= it.size;
        let segment = self.segments.iter().find(holds)?;
        let start = segment.offset.checked_add(range.start - segment.address)?;
        self.bytes.get(start as usize..)?.get(..range.end.checked_sub(range.start)? as usize)
    }

    pub fn symbol(&self, address: u64) -> Option<&Symbol> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        before.last().filter(|symbol| address - symbol.address < symbol.size.max(1))
    }

    pub(super) fn has_symbols(&self) -> bool {
        !self.symbols.is_empty()
    }
}

pub(super) fn has_debug_info(elf: &object::File) -> bool {
    elf.section_by_name(".debug_info").is_some_and(|section| section.file_range().is_some())
}

/// Uncompressed. A section that is missing is empty.
pub fn section<'data>(elf: &object::File<'data>, name: &str) -> Result<Cow<'data, [u8]>> {
    let Some(section) = elf.section_by_name(name) else { return Ok(Cow::default()) };
    let packed = section.compressed_data()?;
    let unpacker: Box<dyn Read> = match packed.format {
        CompressionFormat::None => return Ok(packed.data.into()),
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed.data)),
        CompressionFormat::Zstandard => Box::new(ZstdFrames { rest: packed.data, frame: None }),
        _ => anyhow::bail!("its {name} is compressed in an unknown way"),
    };
    let mut bytes = Vec::new();
    unpacker.take(packed.uncompressed_size.min(MAX_SECTION_BYTES)).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// lld and mold compress a section in several frames, and the decoder reads one.
struct ZstdFrames<'a> {
    rest: &'a [u8],
    frame: Option<ruzstd::decoding::StreamingDecoder<&'a [u8], ruzstd::decoding::FrameDecoder>>,
}

impl Read for ZstdFrames<'_> {
    fn read(&mut self, to: &mut [u8]) -> std::io::Result<usize> {
        loop {
            if let Some(frame) = &mut self.frame {
                match frame.read(to)? {
                    0 => self.rest = *frame.get_ref(),
                    length => return Ok(length),
                }
            }
            if self.rest.is_empty() {
                return Ok(0);
            }
            self.frame =
                Some(ruzstd::decoding::StreamingDecoder::new(self.rest).map_err(std::io::Error::other)?);
        }
    }
}

fn functions<'a, 'data: 'a>(files: impl Iterator<Item = &'a object::File<'data>>) -> Vec<Symbol> {
    let mut ranked = Vec::new();
    for symbol in files.flat_map(|file| file.symbols().chain(file.dynamic_symbols())) {
        if let (SymbolKind::Text, false, Ok(name)) = (symbol.kind(), symbol.is_undefined(), symbol.name()) {
            let name = name.split('@').next().unwrap_or(name);
            let underscores = name.len() - name.trim_start_matches('_').len();
            let rank = (symbol.size() > 0, symbol.is_global(), std::cmp::Reverse((underscores, name.len())));
            ranked.push((rank, Symbol { address: symbol.address(), size: symbol.size(), name: name.into() }));
        }
    }
    ranked.sort_by_key(|(rank, symbol)| (symbol.address, *rank));
    ranked.into_iter().map(|(_, symbol)| symbol).collect()
}

pub(super) fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

/// Where gdb looks, and then perf's cache.
fn find_debug_file(path: &str, elf: &object::File, files: &Files) -> Result<Option<(String, Vec<u8>)>> {
    let link = elf.gnu_debuglink().ok().flatten();
    let beside = link.iter().flat_map(|(name, _)| {
        let (folder, name) = (folder(path), String::from_utf8_lossy(name));
        [
            format!("{folder}/{name}"),
            format!("{folder}/.debug/{name}"),
            format!("/usr/lib/debug{folder}/{name}"),
        ]
    });
    let beside: Vec<_> = beside.filter(|it| it != path).collect();
    if let Some(id) = elf.build_id().ok().flatten() {
        return find_by_build_id(id, beside, files);
    }
    for found in files.find(&beside)? {
        let (bytes, mut checksum) = (files.read(&found)?, flate2::Crc::new());
        checksum.update(&bytes);
        if link.is_some_and(|(_, expected)| expected == checksum.sum()) {
            return Ok(Some((found.path, bytes)));
        }
    }
    Ok(None)
}

/// Looks at `paths` and in the usual places, on the target and then on this machine.
pub(super) fn find_by_build_id(
    id: &[u8],
    mut paths: Vec<String>,
    files: &Files,
) -> Result<Option<(String, Vec<u8>)>> {
    let digits = hex(id);
    let (first, rest) = digits.split_at_checked(2).unwrap_or_default();
    paths.extend([
        format!("/usr/lib/debug/.build-id/{first}/{rest}.debug"),
        format!("~/.cache/debuginfod_client/{digits}/debuginfo"),
        format!("~/.debug/.build-id/{first}/{rest}/debug"),
    ]);
    let is_it = |bytes: &[u8]| object::File::parse(bytes).is_ok_and(|it| it.build_id() == Ok(Some(id)));
    for found in files.find(&paths)? {
        let bytes = files.read(&found)?;
        if is_it(&bytes) {
            return Ok(Some((found.path, bytes)));
        }
    }
    let home = std::env::home_dir().unwrap_or_default();
    let on_host = |path: String| {
        let file = path.strip_prefix("~/").map_or_else(|| (&path).into(), |rest| home.join(rest));
        let bytes = file.is_file().then(|| std::fs::read(&file).ok())??;
        is_it(&bytes).then_some((path, bytes))
    };
    Ok(paths.into_iter().find_map(on_host))
}
