//! Reads a table of symbols as backtrail, Ghidra and spreadsheets write it.

use anyhow::{Context, Result, bail, ensure};

use super::symbols::{Kind, Symbol, Symbols};
use crate::protocol::memory_place;
use crate::text;

/// A title may come before the header.
const HEADER_WITHIN: usize = 20;
const EXPECTED: &str =
    "Give a table with the columns `address` and `name`, as `backtrail symbols export` writes it";

#[derive(Clone, Copy)]
struct Columns {
    address: usize,
    name: usize,
    kind: Option<usize>,
    size: Option<usize>,
}

/// Its line in the file, and its cells.
type Row = (u64, Vec<String>);

pub fn parse(bytes: &[u8]) -> Result<Symbols> {
    let text = text::decode(bytes);
    ensure!(!text.contains('\0'), "it is neither an ELF file nor text. {EXPECTED}");
    let readings = || [b'\t', b',', b';', b'|', b' '].into_iter().map(|delimiter| rows(&text, delimiter));
    let with_header = |mut rows: Vec<Row>| {
        let (at, columns) =
            rows.iter().take(HEADER_WITHIN).enumerate().find_map(|(at, row)| Some((at, header(&row.1)?)))?;
        Some((columns, rows.split_off(at + 1)))
    };
    let without = |rows: Vec<Row>| Some((guess(&rows)?, rows));
    let (columns, rows) = readings()
        .find_map(with_header)
        .or_else(|| readings().find_map(without))
        .with_context(|| format!("it has no symbols. {EXPECTED}"))?;
    let mut symbols = Vec::new();
    for (line, cells) in rows.iter().filter(|(_, cells)| header(cells).is_none()) {
        symbols.extend(symbol(cells, columns).with_context(|| format!("line {line}"))?);
    }
    Ok(Symbols::new(symbols))
}

fn rows(text: &str, delimiter: u8) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let row = |record: csv::StringRecord| {
        let cells = record.iter().map(|cell| cell.trim().trim_matches('"').to_owned());
        let cells: Vec<_> = cells.filter(|cell| delimiter != b' ' || !cell.is_empty()).collect();
        let is_comment = cells.first().is_some_and(|cell| cell.starts_with('#')) && header(&cells).is_none();
        let line = record.position().map_or(0, csv::Position::line);
        (!is_comment && cells.iter().any(|cell| !cell.is_empty())).then_some((line, cells))
    };
    reader.into_records().flatten().filter_map(row).collect()
}

fn header(cells: &[String]) -> Option<Columns> {
    let column = |titles: &[&str]| {
        let is_titled = |cell: &str, title: &str| {
            cell.trim_start_matches(['#', ' ']).replace(['_', '-'], " ").eq_ignore_ascii_case(title)
        };
        titles.iter().find_map(|title| cells.iter().position(|cell| is_titled(cell, title)))
    };
    Some(Columns {
        address: column(&["address", "addr", "location", "entry point", "start"])?,
        name: column(&["name", "symbol", "symbol name", "function name", "label", "function"])?,
        kind: column(&["kind", "type", "symbol type"]),
        size: column(&["size", "length", "function size"]),
    })
}

/// Without a header: the address and the name in either order, then the kind and the size in either order.
fn guess(rows: &[Row]) -> Option<Columns> {
    let all = |column: usize, fits: fn(&str) -> bool| {
        !rows.is_empty() && rows.iter().all(|(_, cells)| cells.get(column).is_some_and(|cell| fits(cell)))
    };
    let address = (0..2).find(|&column| all(column, |cell| address(cell).is_some()))?;
    // `nm` puts one letter for the kind between the two.
    if address == 0 && all(1, |cell| cell.len() == 1) && all(2, |cell| !cell.is_empty()) {
        return Some(Columns { address, name: 2, kind: Some(1), size: None });
    }
    let size = (2..4).find(|&column| all(column, |cell| memory_place::number(cell).is_ok()));
    let kind = (2..4).find(|&column| Some(column) != size);
    all(1 - address, |cell| !cell.is_empty()).then_some(Columns { address, name: 1 - address, kind, size })
}

/// Always hex. Ghidra writes it without `0x`, and may put an address space before it.
fn address(cell: &str) -> Option<u64> {
    let digits = cell.rsplit(':').next()?.trim_start_matches('\'').to_lowercase();
    let digits = digits.strip_prefix("0x").or(digits.strip_suffix('h')).unwrap_or(&digits);
    u64::from_str_radix(digits, 16).ok()
}

/// A spreadsheet may write 4096 as `4,096`, `4 096`, `4096.00` or `4.096E+03`. `4.096` could be either, and is refused.
fn size(cell: &str) -> Result<u64, String> {
    let groups: Vec<_> = cell.split([',', ' ', '\u{a0}', '\u{202f}', '\'']).collect();
    let digits = if groups[1..].iter().all(|group| group.len() == 3) { groups.concat() } else { cell.into() };
    let is_grouped = digits.rsplit_once('.').is_some_and(|(_, last)| last.len() == 3);
    let whole =
        digits.parse::<f64>().ok().filter(|it| !is_grouped && it.fract() == 0.0 && (0.0..1e15).contains(it));
    match cell {
        "" | "-" => Ok(0),
        _ => whole.map_or_else(|| memory_place::number(cell), |whole| Ok(whole as u64)),
    }
}

/// `None` for an import, which has no address in the image.
fn symbol(cells: &[String], columns: Columns) -> Result<Option<Symbol>> {
    let cell = |column: Option<usize>| column.and_then(|at| cells.get(at)).map_or("", String::as_str);
    let (name, written) = (cell(Some(columns.name)), cell(Some(columns.address)));
    if written.to_lowercase().starts_with("external") {
        return Ok(None);
    }
    let Some(address) = address(written) else {
        bail!(
            "{written:?} is no address in hex. If a spreadsheet has made a number of it, export the table again"
        );
    };
    ensure!(
        !name.is_empty() && !name.contains(char::is_control),
        "the symbol at {written} has no usable name"
    );
    let kind = match cell(columns.kind).to_lowercase().as_str() {
        "t" | "w" | "code" => Kind::Function,
        "d" | "b" | "r" => Kind::Data,
        kind if kind.contains("func") => Kind::Function,
        kind if ["data", "object", "var"].iter().any(|word| kind.contains(word)) => Kind::Data,
        _ => Kind::Label,
    };
    let size = size(cell(columns.size)).map_err(anyhow::Error::msg).context("the size")?;
    Ok(Some(Symbol { name: name.into(), address, kind, size }))
}

#[cfg(test)]
mod tests {
    use super::parse;

    const TABLE: &str =
        "address\tname\tkind\tsize\n0x80000010\tadd\tfunction\t16\n0x80011000\tctrl\tdata\t392\n";

    #[test]
    fn the_same_table_is_read_however_it_was_saved() {
        let forms = [
            TABLE,
            "\u{feff}Symbols of pump\r\n\r\nName;Size;Type;Address\r\nadd;0x10;Function;ram:80000010\r\n;;;\r\nctrl;392;Data;80011000\r\n",
            "\"Name\",\"Location\",\"Type\",\"Size\"\n\"puts\",\"External[00000001]\",\"External Function\",\"\"\n\
             \"add\",\"80000010\",\"Function\",\"16\"\n\"ctrl\",\"80011000\",\"Data Label\",\"392\"",
            "# no header\nadd\t80000010\t16\tFUNC\nctrl\t80011000\t392\tOBJECT\n",
        ];
        for form in forms {
            assert_eq!(parse(form.as_bytes()).unwrap().tsv(), TABLE, "{form}");
        }
        let from_nm = parse(b"0000000080000010 T add\n0000000080011000 B ctrl\n").unwrap();
        assert_eq!(from_nm.tsv(), TABLE.replace("\t16", "\t0").replace("392", "0"));
    }

    #[test]
    fn a_size_is_read_as_spreadsheets_write_it_unless_that_is_ambiguous() {
        for written in ["4096", "0x1000", "4,096", "4\u{a0}096", "4096.00", "4.096E+03"] {
            assert_eq!(super::size(written), Ok(4096), "{written}");
        }
        assert!(["4.096", "4.000", "4,5", "-4", "NaN"].iter().all(|written| super::size(written).is_err()));
    }

    #[test]
    fn a_bad_row_is_refused_with_its_line() {
        let error = parse(format!("{TABLE}8.00E+107\tf\n").as_bytes()).unwrap_err();
        assert!(format!("{error:#}").starts_with("line 4: \"8.00E+107\" is no address"), "{error:#}");
        assert!(parse(b"just some words\n").is_err() && parse(b"").is_err());
    }
}
