//! The lines and inlined frames at a binary's addresses, from its DWARF, wherever the build put that.

use std::borrow::Cow;
use std::sync::Arc;

use addr2line::{Context, SplitDwarfLoad};
use anyhow::{Result, ensure};
use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian};
use object::Object;
use typed_arena::Arena;

use super::binary::{Binary, find_by_build_id, folder, has_debug_info, section};
use super::files::Files;
use super::scopes::{Reader, Scopes};
use crate::profile::inlining::Place;
use crate::profile::symbol::demangle;
use crate::text::printable;

pub(super) struct Lookup {
    /// For each address.
    pub places: Vec<Vec<Place>>,
    /// The first file of split debug info that was needed and not found.
    pub missing: Option<String>,
}

struct Loader<'a> {
    binary: &'a Binary,
    files: &'a Files,
    arena: &'a Arena<Vec<u8>>,
    missing: Option<String>,
    /// Looked for when the first unit needs it.
    package: Option<Option<DwarfPackage<Reader<'a>>>>,
}

/// An error is worded to follow the binary's name.
pub(super) fn look_up(binary: &Binary, addresses: &[u64], files: &Files) -> Result<Lookup> {
    let arena = Arena::new();
    let mut loader = Loader { binary, files, arena: &arena, missing: None, package: None };
    let context = Context::from_dwarf(loader.main()?)?;
    let (mut places, mut scopes) = (Vec::new(), Scopes::default());
    for &address in addresses {
        files.go_on()?;
        for (wanted, resume) in context.preload_units(address) {
            // A damaged unit costs only its own addresses.
            let _ = resume(loader.split_unit(&wanted)?.map(Arc::new));
        }
        places.push(places_at(address, &context, &mut scopes).unwrap_or_default());
    }
    Ok(Lookup { places, missing: loader.missing })
}

fn places_at(address: u64, context: &Context<Reader>, scopes: &mut Scopes) -> gimli::Result<Vec<Place>> {
    let (mut frames, mut places) = (context.find_frames(address).skip_all_loads()?, Vec::new());
    while let Some(frame) = frames.next()? {
        let function = frame.function.map(|function| {
            let name = function.name.to_string_lossy();
            let unit = || context.find_dwarf_and_unit(address).skip_all_loads();
            let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
            let qualified =
                frame.dw_die_offset.filter(|_| !is_mangled).and_then(|at| scopes.qualify(unit()?, at));
            printable(&qualified.unwrap_or_else(|| demangle(name.into()))).into_owned()
        });
        let (file, line) = frame.location.map_or((None, None), |at| (at.file.map(String::from), at.line));
        places.push(Place { function, file, line: line.filter(|&line| line > 0) });
    }
    Ok(places)
}

impl<'a> Loader<'a> {
    fn main(&mut self) -> Result<Dwarf<Reader<'a>>> {
        let elf = self.binary.debug_elf()?;
        ensure!(has_debug_info(&elf), "it has no debug info. Build it with -g, or install its debug package");
        let mut dwarf = Dwarf::load(|id| self.section(&elf, Some(id.name())))?;
        // dwz moves what several files share to one more.
        if let Ok(Some((name, id))) = elf.gnu_debugaltlink() {
            let holder = self.binary.debug_file.as_ref().map_or(&self.binary.path, |(path, _)| path);
            let path = within(folder(holder), &String::from_utf8_lossy(name));
            match find_by_build_id(id, vec![path.clone()], self.files)? {
                Some((_, bytes)) => {
                    let shared = self.keep(bytes)?;
                    dwarf.load_sup(|id| self.section(&shared, Some(id.name())))?;
                }
                None => self.missing = Some(path),
            }
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        Ok(dwarf)
    }

    /// What `-gsplit-dwarf` left in a `.dwo` file, or `dwp` packed.
    fn split_unit(&mut self, wanted: &SplitDwarfLoad<Reader<'a>>) -> Result<Option<Dwarf<Reader<'a>>>> {
        if self.package.is_none() {
            self.package = Some(self.find_package()?);
        }
        if let Some(Some(package)) = &self.package
            && let Ok(Some(unit)) = package.find_cu(wanted.dwo_id, &wanted.parent)
        {
            return Ok(Some(unit));
        }
        let [built_in, name] = [wanted.comp_dir, wanted.path].map(|it| it.map(|it| it.to_string_lossy()));
        let (home, name) = (folder(&self.binary.path), name.unwrap_or_default());
        let paths = [within(&within(home, &built_in.unwrap_or_default()), &name), within(home, &name)];
        for found in self.files.find(&paths)? {
            let Ok(elf) = self.keep(self.files.read(&found)?) else { continue };
            let mut dwarf = Dwarf::load(|id| self.section(&elf, id.dwo_name()))?;
            let mut headers = dwarf.units();
            let mut units = std::iter::from_fn(|| headers.next().ok()?).filter_map(|it| dwarf.unit(it).ok());
            if units.any(|unit| unit.dwo_id == Some(wanted.dwo_id)) {
                dwarf.make_dwo(&wanted.parent);
                return Ok(Some(dwarf));
            }
        }
        self.missing.get_or_insert_with(|| paths[0].clone());
        Ok(None)
    }

    fn find_package(&self) -> Result<Option<DwarfPackage<Reader<'a>>>> {
        let Some(found) = self.files.find(&[format!("{}.dwp", self.binary.path)])?.pop() else {
            return Ok(None);
        };
        let Ok(elf) = self.keep(self.files.read(&found)?) else { return Ok(None) };
        let empty = self.section(&elf, None)?;
        Ok(DwarfPackage::load(|id| self.section(&elf, id.dwo_name()), empty).ok())
    }

    fn keep(&self, bytes: Vec<u8>) -> Result<object::File<'a>> {
        Ok(object::File::parse(self.arena.alloc(bytes).as_slice())?)
    }

    fn section(&self, elf: &object::File<'a>, name: Option<&str>) -> Result<Reader<'a>> {
        // Where variables are is the largest part of optimised code's debug info, and of no use here.
        let name = name.filter(|name| !name.starts_with(".debug_loc") || name.ends_with(".dwo"));
        let bytes = match name.map(|name| section(elf, name)).transpose()?.unwrap_or_default() {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.arena.alloc(bytes).as_slice(),
        };
        let order = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Ok(EndianSlice::new(bytes, order))
    }
}

fn within(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.into() } else { format!("{folder}/{path}") }
}
