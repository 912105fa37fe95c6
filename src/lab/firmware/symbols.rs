//! A symbol database: names for addresses, and addresses for names.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde::Serialize;

/// How far a symbol without a size reaches, when no other follows sooner.
const MAX_REACH: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Symbol {
    pub name: String,
    pub address: u64,
    pub kind: Kind,
    /// 0 when it is not known.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Label,
    Data,
    Function,
}

/// In the order of their addresses.
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    all: Vec<Symbol>,
    by_name: HashMap<String, usize>,
}

#[derive(Default, Serialize)]
pub struct Diff<'a> {
    pub removed: Vec<&'a Symbol>,
    pub added: Vec<&'a Symbol>,
    pub resized: Vec<Pair<'a>>,
    /// Of the same size, at another address.
    pub moved: Vec<Pair<'a>>,
    pub unchanged: usize,
}

#[derive(Serialize)]
pub struct Pair<'a> {
    pub a: &'a Symbol,
    pub b: &'a Symbol,
}

impl Symbols {
    pub fn new(mut all: Vec<Symbol>) -> Self {
        all.sort_by(|a, b| (a.address, a.kind, &b.name).cmp(&(b.address, b.kind, &a.name)));
        all.dedup();
        let by_name = all.iter().enumerate().rev().map(|(at, symbol)| (symbol.name.clone(), at)).collect();
        Self { all, by_name }
    }

    /// `bias` is in two's complement.
    pub fn biased(self, bias: u64) -> Self {
        let moved = |symbol: Symbol| Symbol { address: symbol.address.wrapping_add(bias), ..symbol };
        Self::new(self.all.into_iter().map(moved).collect())
    }

    pub fn all(&self) -> &[Symbol] {
        &self.all
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|symbol| &*symbol.name)
    }

    /// Of several with that name, the lowest.
    pub fn named(&self, name: &str) -> Option<&Symbol> {
        self.by_name.get(name).map(|&at| &self.all[at])
    }

    /// The symbol that holds `address`. One with a size is preferred to a label inside it.
    pub fn holding(&self, address: u64) -> Option<&Symbol> {
        let before = &self.all[..self.all.partition_point(|symbol| symbol.address <= address)];
        let mut back =
            before.iter().rev().skip_while(|symbol| symbol.size == 0 && symbol.kind == Kind::Label);
        let sized = back.next().filter(|symbol| address - symbol.address < symbol.size);
        sized.or(before.last().filter(|symbol| symbol.size == 0 && address - symbol.address < MAX_REACH))
    }

    /// Such as `dispatch+0x1c`.
    pub fn name_of(&self, address: u64) -> Option<String> {
        self.holding(address).map(|symbol| match address - symbol.address {
            0 => symbol.name.clone(),
            offset => format!("{}+{offset:#x}", symbol.name),
        })
    }

    pub fn tsv(&self) -> String {
        let row = |it: &Symbol| format!("{:#x}\t{}\t{}\t{}\n", it.address, it.name, it.kind, it.size);
        format!("address\tname\tkind\tsize\n{}", self.all.iter().map(row).collect::<String>())
    }

    /// Symbols of one name, such as the statics of several files, are paired in the order of their addresses.
    pub fn diff<'a>(&'a self, other: &'a Self) -> Diff<'a> {
        let mut by_name = BTreeMap::<&str, [Vec<&Symbol>; 2]>::new();
        for (side, symbols) in [self, other].into_iter().enumerate() {
            symbols.all.iter().for_each(|symbol| by_name.entry(&symbol.name).or_default()[side].push(symbol));
        }
        let mut diff = Diff::default();
        for [old, new] in by_name.into_values() {
            diff.removed.extend(old.iter().skip(new.len()));
            diff.added.extend(new.iter().skip(old.len()));
            for (a, b) in old.into_iter().zip(new) {
                match (a.size != b.size && a.size.min(b.size) > 0, a.address != b.address) {
                    (true, _) => diff.resized.push(Pair { a, b }),
                    (_, true) => diff.moved.push(Pair { a, b }),
                    _ => diff.unchanged += 1,
                }
            }
        }
        diff
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Label => "label",
            Self::Data => "data",
            Self::Function => "function",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_named_only_within_a_symbols_reach() {
        let symbol = |name: &str, address, kind, size| Symbol { name: name.into(), address, kind, size };
        let symbols = Symbols::new(vec![
            symbol("f", 0x100, Kind::Function, 0x20),
            symbol("inner", 0x110, Kind::Label, 0),
            symbol("g", 0x200, Kind::Function, 8),
            symbol("end", 0x300, Kind::Label, 0),
        ])
        .biased(0x1000);
        let names = [0x10ff, 0x1100, 0x1114, 0x1208, 0x1304, 0x9_0000].map(|it| symbols.name_of(it));
        let expected = [None, Some("f"), Some("f+0x14"), None, Some("end+0x4"), None];
        assert_eq!(names.each_ref().map(Option::as_deref), expected);
    }
}
