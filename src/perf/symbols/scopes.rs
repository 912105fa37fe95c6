//! The full name of a C++ function for which gcc gives no mangled one: a lambda, or one in an anonymous namespace.

use gimli::{AttributeValue, DebugInfoOffset, EndianSlice, RunTimeEndian, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use crate::profile::symbol::demangle;

pub(super) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Unit<'a, 'data> = UnitRef<'a, Reader<'data>>;

/// Damaged debug info may refer in a circle.
const MAX_STEPS: usize = 32;

/// By the unit's place in memory, and the function's declaration.
#[derive(Default)]
pub(super) struct Scopes(FxHashMap<(usize, Declaration), Option<String>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Declaration {
    Here(UnitOffset),
    /// In another unit, as after link-time optimisation.
    Elsewhere(DebugInfoOffset),
}

impl Scopes {
    pub fn qualify(&mut self, unit: Unit, function: UnitOffset) -> Option<String> {
        let key = (std::ptr::from_ref(unit.unit).addr(), declaration(unit, function)?);
        self.0.entry(key).or_insert_with(|| full_name(unit, function, MAX_STEPS)).clone()
    }
}

fn declaration(unit: Unit, mut offset: UnitOffset) -> Option<Declaration> {
    for _ in 0..MAX_STEPS {
        let entry = unit.entry(offset).ok()?;
        let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        match links.into_iter().find_map(|link| entry.attr_value(link)) {
            Some(AttributeValue::UnitRef(next)) => offset = next,
            Some(AttributeValue::DebugInfoRef(next)) => return Some(Declaration::Elsewhere(next)),
            Some(_) => return None,
            None => return Some(Declaration::Here(offset)),
        }
    }
    None
}

fn full_name(unit: Unit, offset: UnitOffset, steps: usize) -> Option<String> {
    let offset = match declaration(unit, offset)? {
        Declaration::Here(offset) => offset,
        Declaration::Elsewhere(at) => {
            let mut headers = unit.dwarf.units();
            let mut headers = std::iter::from_fn(|| headers.next().ok()?);
            let (offset, header) = headers.find_map(|header| Some((at.to_unit_offset(&header)?, header)))?;
            return full_name(
                unit.dwarf.unit(header).ok()?.unit_ref(unit.dwarf),
                offset,
                steps.checked_sub(1)?,
            );
        }
    };
    let entry = unit.entry(offset).ok()?;
    let text = |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.to_string_lossy().into_owned());
    if let Some(mangled) = text(gimli::DW_AT_linkage_name) {
        return Some(demangle(mangled));
    }
    let name = text(gimli::DW_AT_name).unwrap_or_else(|| match entry.tag() {
        gimli::DW_TAG_namespace => "(anonymous namespace)".into(),
        _ => "{lambda}".into(),
    });
    match parent(unit, offset) {
        Some(parent) => Some(format!("{}::{name}", full_name(unit, parent, steps.checked_sub(1)?)?)),
        None => Some(name),
    }
}

/// The nearest namespace, class or function around an entry.
fn parent(unit: Unit, offset: UnitOffset) -> Option<UnitOffset> {
    let (mut holder, mut scope) = (None, None);
    loop {
        let mut tree = unit.entries_tree(holder).ok()?;
        let (mut children, mut last) = (tree.root().ok()?.children(), None);
        while let Some(child) = children.next().ok()?.filter(|child| child.entry().offset() <= offset) {
            last = Some((child.entry().offset(), child.entry().tag()));
        }
        let (child, tag) = last?;
        if child == offset {
            return scope;
        }
        holder = Some(child);
        if tag != gimli::DW_TAG_lexical_block {
            scope = holder;
        }
    }
}
